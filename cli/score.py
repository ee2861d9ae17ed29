"""lus score and lus labels correct."""

import json
from dataclasses import is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lusdata
from lusdata.advice import Advice, Command, Option, Placeholder
from lusdata.errors import LusError

from .options import HERE, JsonOption, WorkspaceOption, next_step, remember_workspace, worded

if TYPE_CHECKING:
    from lusdata.study.results import Scores

ClinicalOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE",
        help="A CSV or .xlsx table of clinical data, which is joined by the hospital id and the date. It can be "
        "repeated.",
    ),
]
KeepOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        help="Also copy this clinical column of text into the results. You vouch that it identifies nobody. It "
        "can be repeated.",
    ),
]

NAMING = Advice(
    "If the zones were scanned in a fixed order, give it as in {}. If the paths name them, predict the files with a "
    "pattern such as {}. If not, give zones with {} and patients with {}.",
    Command.CLIPS_ASSIGN(order="R1-R4,L1-L4"),
    Option("patient_pattern", r"patient_(?P<patient>\d+)_(?P<zone>[LR]\d)"),
    *(Command.CLIPS_TEMPLATE, Command.PATIENTS_LINK),
)
FILLING_IN = Advice("{} writes a table in which to give the other clips their zones.", Command.CLIPS_TEMPLATE)
"""In place of `NAMING`, once every clip has its patient and some have zones."""


def score(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="DIR", help="The --out folder of `lus predict`.", show_default="the raters' counts"),
    ] = None,
    labeller: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Sum this rater's counts. If it is repeated, each zone is taken from the first rater who has counted "
            "it.",
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="ZONES",
            help="The zones to sum: the protocol with 4, 6 (BLUE), 8, 12 or 28 zones, or your own, such as "
            "R1-R5,L1-L5. The workspace remembers it.",
            show_default="the study's, or else 8",
        ),
    ] = None,
    sites: Annotated[
        str | None, typer.Option(metavar="LIST", help="Another way to give your own zones, in place of --protocol.")
    ] = None,
    corrections: Annotated[
        bool,
        typer.Option(
            "--corrections/--no-corrections",
            help="Use the corrections from `lus labels correct` and `lus review` in place of the model's counts.",
        ),
    ] = True,
    clinical: ClinicalOption = None,
    keep: KeepOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The folder for the tables and charts. Those of an earlier run are replaced.",
            show_default="DIR, or scores",
        ),
    ] = None,
    all_charts: Annotated[
        bool,
        typer.Option(
            "--all-charts",
            help="Draw a chart for every patient. By default only patients with several visits get one, and only if "
            "there are at most 30.",
        ),
    ] = False,
    workspace: WorkspaceOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """Sum the zones' counts to a B-line score for each visit.

    With DIR it sums the model's counts. Without it, it sums the counts of all human raters, where a rater called
    `consensus` settles a disputed zone. If nobody has counted, it takes the workspace's only folder of predictions.

    It also gives the change from pre to post, joins a clinical table into one row for each treatment, and charts each
    patient's visits.
    """
    from lusdata.identity.zones import zone_protocol
    from lusdata.manifests.schemas import ZONE_RATINGS
    from lusdata.study.workspaces import workspace_knowing

    known_to = workspace_knowing(folder, workspace) if folder else None
    if known_to and workspace == HERE:
        remember_workspace(known_to.root)
    result = lusdata.score_visits(
        folder,
        workspace=workspace,
        labeller=labeller,
        protocol=protocol,
        sites=sites,
        corrections=corrections,
        clinical=clinical,
        keep=keep or (),
        out=out,
        all_charts=all_charts,
    )
    if as_json:
        # `asdict` would copy each of a large study's records.
        shown = {name: value for name, value in vars(result).items() if name != "clip_ids"}
        typer.echo(json.dumps(shown, indent=2, default=lambda one: vars(one) if is_dataclass(one) else str(one)))
        return
    typer.echo(result)
    if not (protocol or sites) and result.sites != zone_protocol().zones:
        typer.echo(f"The zones are this study's: {' '.join(result.sites)}. --protocol names others.")
    if known_to and len(known_to.read(ZONE_RATINGS, ["zone"])):
        sentence = "These are the model's counts. {} sums the clinicians', into tables of their own."
        theirs = Command.SCORE(clinical=clinical[0]) if clinical and len(clinical) == 1 else Command.SCORE
        typer.echo(worded(Advice(sentence, theirs)))
    step = _after_scoring(result, has_protocol=bool(protocol or sites), tables=clinical or [])
    zoneless = any(clip.reason == "no_site" for clip in result.left_out)
    next_step(Advice("{} Or go on: {}", FILLING_IN, step) if zoneless and not _needs_naming(result) else step)


def _needs_naming(result: "Scores") -> bool:
    reasons = {clip.reason.value for clip in result.left_out}
    return "unknown_patient" in reasons or ("no_site" in reasons and not result.visits)


def _after_scoring(result: "Scores", *, has_protocol: bool, tables: list[Path]) -> Advice:
    from lusdata.study.clinical_columns import Reason

    reasons = {clip.reason.value for clip in result.left_out}
    if _needs_naming(result):
        return Advice("give those clips their patient and zone. {}", NAMING)
    if "unknown_visit" in reasons:
        sentence = "name those clips' visits with {}, or predict again with a `visit` group in {}."
        return Advice(sentence, Command.CLIPS_TEMPLATE, Option("patient_pattern"))
    if not has_protocol and ("other_site" in reasons or not any(visit.complete for visit in result.visits)):
        return Advice(
            "if you scanned other zones than these {}, name them once with {}.", len(result.sites), Option("protocol")
        )
    if any(one.n_visits == 2 and not (one.pre_visit or one.post_visit) for one in result.treatments):
        sentence = "if a day's two visits came before and after dialysis, {} pairs them. Then score again."
        return Advice(sentence, Command.CLIPS_ASSIGN(pre_post=True))
    if result.clinical:
        table = tables[0] if len(tables) == 1 else Placeholder("FILE")
        report = Command.REPORT(*filter(None, [result.folder]), clinical=table, against=Placeholder("COLUMN"))
        analyse = Advice("analyse {}, or get the study's tables and figures with {}.", result.analysis, report)
        if {Reason.TEXT, Reason.CODE}.isdisjoint(result.clinical.left_out.values()):
            return analyse
        sentence = "{} If a column that was left behind identifies nobody, {} carries it over."
        return Advice(sentence, analyse, Option("keep", Placeholder("COLUMN")))
    if result.analysis:
        return Advice("{} joins your clinical table to these treatments.", Option("clinical", Placeholder("FILE")))
    if not result.charts and len({visit.patient_id for visit in result.visits}) < len(result.visits):
        return Advice("{} draws the charts, which take a while for so many patients.", Option("all_charts", True))
    if result.charts:
        return Advice("look at the charts in {}.", result.charts[0].parent)
    if not result.folder:
        return Advice("{} compares these counts with others.", Command.LABELS_AGREEMENT)
    later = Command.PREDICT(Placeholder("PATH"), out=result.folder)
    return Advice("{}, with the same model, adds a later visit.", later)


def correct(
    count: Annotated[
        str | None,
        typer.Argument(
            metavar="COUNT",
            help="The right count: 0 to 10, a share of the rib space such as 60%, or n/a if it cannot be assessed.",
        ),
    ] = None,
    labeller: Annotated[
        str, typer.Option(metavar="NAME", help="Your name, under which the correction is recorded.", show_default=False)
    ] = "",
    clip: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="The clip to correct. To correct a zone instead, give --patient, --visit and --zone."
        ),
    ] = None,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="The patient, by their pseudonym or hospital id.")
    ] = None,
    visit: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help='The visit, by its date, such as "2026-03-01 pre", or by its number.'),
    ] = None,
    zone: Annotated[str | None, typer.Option(metavar="NAME", help="The zone to correct at that visit.")] = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take an earlier correction back. Give no COUNT with this.")
    ] = False,
    workspace: WorkspaceOption = HERE,
) -> None:
    """Correct the model's count of a clip or a zone.

    `lus score` then uses your count. It is recorded under your name, and is never used to measure agreement.
    """
    from lusdata.study.workspaces import prediction_folders
    from lusdata.workspace.workspace import Workspace

    if withdraw == (count is not None):
        raise LusError("Give either a count or --withdraw.")
    before = lusdata.correct_count(
        count, labeller=labeller, clip=clip, patient=patient, visit=visit, zone=zone, workspace=workspace
    )
    earlier = f"the correction to {before.count} by {before.labeller}" if before else ""
    if withdraw:
        typer.echo(f"Withdrew {earlier}." if before else "It had no correction.")
    else:
        typer.echo(f"Corrected to {count}{f', in place of {earlier}' if before else ''}.")
    folders = prediction_folders(Workspace.open(workspace))
    next_step("{} sums the counts again.", Command.SCORE(folders[0] if len(folders) == 1 else Placeholder("DIR")))
