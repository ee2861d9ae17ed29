"""`lus report`: finding a study's workspace and predictions, and putting the report together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.disk import StrPath, normalised
from lusdata.display import Displayed
from lusdata.errors import LusError, os_cause
from lusdata.identity.study_protocol import remember_protocol
from lusdata.ingestion.inputs import is_workspace
from lusdata.manifests.predictions import MARKER
from lusdata.manifests.schemas import LabellerKind
from lusdata.report.agreement import agreement_section
from lusdata.report.change import change_section, paired_treatments, scores_section
from lusdata.report.claim import claim_section
from lusdata.report.detection import detection_section
from lusdata.report.material import Material, Request, read_material
from lusdata.report.methods import methods_section
from lusdata.report.page import MINUS, PAGE, is_report, labels_of, quoted, write_page
from lusdata.report.participants import cohort_section
from lusdata.study.results import LeftOutReason, Scores
from lusdata.study.workspaces import prediction_folders, workspace_of
from lusdata.wording import count, joined, listed
from lusdata.workspace.exports import exports_locked, recorded
from lusdata.workspace.journal import FOLDERS
from lusdata.workspace.workspace import Workspace

_ELSEWHERE = Advice("Name another folder with {}.", Option("out"))


@dataclass(frozen=True)
class Report(Displayed):
    page: Path
    tables: tuple[Path, ...]
    figures: tuple[Path, ...]
    sections: tuple[str, ...]
    """The titles of the sections. One is left out where the study has no data for it."""
    findings: tuple[str, ...]
    cautions: tuple[str, ...]
    """The top of the page shows the findings, then the cautions."""
    workspace: Path
    predictions: Path | None
    withheld: dict[str, str] = field(repr=False)
    """Each rater's name or other text that holds an identifier, and what the page says in its place."""
    clinical_notes: tuple[str, ...] = field(repr=False)
    """How the clinical table was joined, and its rows that found no scan. These may quote real ids."""
    missing: tuple[Advice, ...]
    """How to get what the report lacks."""

    def __str__(self) -> str:
        files = f"{count(len(self.tables), 'table')} as CSV and {count(len(self.figures), 'figure')} as SVG"
        findings = (finding.replace(MINUS, "-") for finding in self.findings)  # Windows' code pages lack that sign.
        return "\n".join([*findings, *self.cautions, f"Wrote {self.page}, with {files}."])

    def _as_text(self) -> str:
        return str(self)


def write_report(
    predictions: StrPath | None = None,
    *,
    out: StrPath = "report",
    clinical: StrPath | Sequence[StrPath] | None = None,
    against: str | None = None,
    keep: Sequence[str] = (),
    protocol: int | str | Sequence[str] | None = None,
    labeller: str | Sequence[str] | None = None,
    model: str | None = None,
    workspace: StrPath = ".",
) -> Report:
    """Write a study's tables, figures and methods as one page that holds no identifier.

    It reports whatever the study has of predictions, raters' counts and an evaluated detector.

    Args:
        predictions: A folder of predictions. By default it is the workspace's only one. Outside any workspace, that
            of the predictions is taken.
        out: The folder for `report.html`, with its tables as CSV and its figures as SVG.
        clinical: A clinical table, or several, as for `score_visits`. So are `keep` and `protocol`.
        against: The clinical column to set the change against, by its heading or some of its words.
        labeller: Whose counts are scored beside the model's, the best first. By default, every person's.
        model: The name of the detector's run. By default it is the one behind the predictions, or else `finetune`.

    >>> report = lusdata.write_report(workspace="study")
    >>> report.page.as_posix(), report.sections[0]
    ('report/report.html', 'Cohort')
    """
    if against is not None and not clinical:
        remedy = "Name the table that has it with {}."
        raise LusError(f"There is no clinical table in which to find {against!r}.", remedy, Option("clinical"))
    opened, folder = _find_study(workspace, None if predictions is None else normalised(predictions))
    _check_target(target := Path(out), opened)
    request = Request(folder, model, labeller, protocol, clinical, against, listed(keep))
    with exports_locked(opened):
        material = opened.at_one_version(lambda: read_material(opened, request))
        pairs, cautions = paired_treatments(material), tuple(_cautions(material))
        results = (cohort_section, detection_section, agreement_section, scores_section)
        found = *(section(material) for section in results), change_section(material, pairs)
        sections = [*filter(None, found), methods_section(material, paired=bool(pairs))]
        sections.append(claim_section(material, labels_of(sections)))
        try:
            with recorded(opened, kind="report", path=target, clip_ids=material.clips["clip_id"]):
                files = write_page(target, _summary(material), cautions, sections)
        except OSError as error:
            raise LusError(f"Cannot write {error.filename or target}: {os_cause(error)}.", _ELSEWHERE) from error
    remember_protocol(opened, protocol)
    scores = material.main_scores
    return Report(
        page=target / PAGE,
        tables=tuple(path for path in files if path.suffix == ".csv"),
        figures=tuple(path for path in files if path.suffix == ".svg"),
        sections=tuple(section.title for section in sections),
        findings=tuple(finding for section in sections for finding in section.findings),
        cautions=cautions,
        workspace=opened.root,
        predictions=folder,
        withheld=material.names.withheld,
        clinical_notes=(*join.notes, *join.problems) if (join := scores and scores.clinical) else (),
        missing=tuple(
            one for one in _missing(material, paired=bool(pairs)) if opened.has_private or not one.needs_private
        ),
    )


def _find_study(workspace: StrPath, folder: Path | None) -> tuple[Workspace, Path | None]:
    """Where `lus predict` ran with no workspace, the current folder holds the predictions and theirs beside them."""
    if Path(workspace) == Path() and not is_workspace(Path()):
        near = [normalised(marker.parent) for pattern in (MARKER, f"*/{MARKER}") for marker in Path().glob(pattern)]
        folder = folder or _only(near)
        if folder and (folder / MARKER).exists():
            if not (known_to := workspace_of(folder)):
                problem = f"The workspace that knows the patients in {folder} is not where it was."
                remedy = "Name it with {}. If lus 0.2 wrote that folder, run {} first."
                raise LusError(problem, remedy, Option("workspace"), Command.PREDICT(out=folder))
            workspace = known_to
    opened = Workspace.open(workspace)
    return opened, folder or _only([one for one in prediction_folders(opened) if (one / MARKER).exists()])


def _only(folders: Sequence[Path]) -> Path | None:
    if len(folders) > 1:
        problem = f"There are several folders of predictions: {', '.join(map(str, sorted(folders)))}."
        raise LusError(problem, "Name one, as in {}.", Command.REPORT(min(folders)))
    return folders[0] if folders else None


def _check_target(target: Path, workspace: Workspace) -> None:
    if target.suffix.lower() in (".html", ".htm") or target.is_file():
        raise LusError(f"{target} is a file's name, and a report is a page with its tables and figures.", _ELSEWHERE)
    if any(target.resolve().is_relative_to((workspace.root / folder).resolve()) for folder in FOLDERS):
        raise LusError(f"{target} lies among the workspace's own files.", _ELSEWHERE)
    if (target / PAGE).exists() and not is_report(target / PAGE):
        raise LusError(f"{target / PAGE} is not a report of lus, and would be replaced.", _ELSEWHERE)


def _summary(material: Material) -> str:
    clips = material.clips[~material.clips["excluded"]]
    sentence = f"{count(len(clips), 'clip')} of {count(clips['patient_id'].nunique(), 'patient')}"
    if (scores := material.main_scores) and scores.visits:
        patients = len({visit.patient_id for visit in scores.visits})
        sentence += f", with B-lines counted at {count(len(scores.visits), 'visit')} of {count(patients, 'patient')}"
    return f"Tables, figures and methods for {sentence}."


def _cautions(material: Material) -> Iterator[str]:
    yield "For research only. The automatic count is not clinically validated, and lus is not a medical device."
    if material.clips["simulated"].any():
        which = "The scans" if material.clips["simulated"].all() else "Some of the scans"
        yield f"{which} are simulated. They show that the tools work, and say nothing about patients."
    for kind, sentence in (
        (LabellerKind.MODEL, "Model-labelled, and so no clinical evidence: the work of {}."),
        (LabellerKind.UNKNOWN, "It is not recorded whether a person or a model did the work of {}."),
    ):
        if names := [quoted(one.name) for one in material.raters.values() if one.kind is kind]:
            yield sentence.format(joined(names))
    if names := [quoted(one.name) for one in material.raters.values() if one.partly_model]:
        yield f"Some of the work of {joined(names)} is model-labelled, and so no clinical evidence."
    if unknown := material.unidentified:
        yield f"{unknown:,} of the patients are known only as a file or a study, so there may be fewer people."
    if (scores := material.main_scores) and (outside := _outside_the_protocol(scores)):
        zones = count(len(scores.sites), "zone")
        yield f"The scores are of {zones}, and leave out {count(outside, 'count')} of other zones."
    if material.predicted and material.predicted.old_rule:
        yield "The automatic counts follow an old rule, which takes a white lung for one line."
    if material.status.leaks or material.leaked_patients:
        yield "The split leaks: some held-out patients are on its training side too, so the detector may look too good."


def _outside_the_protocol(scores: Scores) -> int:
    return sum(one.reason is LeftOutReason.OTHER_SITE for one in scores.left_out)


def _missing(material: Material, *, paired: bool) -> Iterator[Advice]:
    scores = material.main_scores
    if scores and (_outside_the_protocol(scores) or (scores.visits and not any(v.complete for v in scores.visits))):
        yield Advice(
            "If you scanned other zones than these {}, name them with {}.", len(scores.sites), Option("protocol")
        )
    if paired and scores and scores.clinical and not material.against and scores.clinical.columns:
        headings = list(scores.clinical.columns.values())
        yield Advice(
            "{} sets the change against one of: {}.", Option("against", Placeholder("COLUMN")), ", ".join(headings)
        )
    if paired and not (scores and scores.clinical):
        options = Option("clinical", Placeholder("FILE")), Option("against", Placeholder("COLUMN"))
        yield Advice("{} with {} sets the change against a clinical column.", *options)
    if material.detector and not material.detector.evaluation:
        yield Advice("{} adds the detector's results.", Command.EVALUATE(material.detector.name))
    if not material.predicted:
        yield Advice("{} adds automatic counts.", Command.PREDICT(out="predictions"))
    if scores and not paired:
        assign = Command.CLIPS_ASSIGN(order=Placeholder("ZONES"), pre_post=True)
        yield Advice("{} gives clips the zones, and the pre and post, that a change needs.", assign)
    if not any(one.labellers for one in material.scores.values()):
        counts = Command.LABELS_IMPORT(Placeholder("COUNTS.xlsx"), labeller=Placeholder("NAME"), kind="human")
        yield Advice("{} adds a rater's counts, for agreement.", counts)
