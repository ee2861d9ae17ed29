"""What `lus score` finds, as records and in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path
from statistics import median

from lusdata.display import Displayed
from lusdata.manifests.predictions import NOT_VALIDATED, OLD_SCORING_VERSION
from lusdata.manifests.schemas import Phase
from lusdata.wording import count, text_table

_MOST_ROWS = 200


@dataclass(frozen=True)
class VisitScore:
    patient_id: str
    visit: str | None
    """None for the patient's clips that name no visit, which are taken as one unless they repeat a zone."""
    visit_order: int | None
    phase: Phase | None
    """`pre` or `post`, where the visit is known as one."""
    day: int | None
    """Days since the patient's first dated visit."""
    score: int | None
    """The sum over the protocol's zones. None unless the visit is `complete`."""
    complete: bool
    counts: dict[str, int]
    """For each zone that was seen, the highest count among its cines, or among its stills if it has no cine."""
    missing_sites: tuple[str, ...]
    confluent_sites: tuple[str, ...]
    """The zones whose count includes confluent lines."""
    n_clips: int
    """How many clips' counts the zones were chosen from. A clinician's count of a zone is of no clip."""
    doubt: str | None
    """What makes the patient's identity doubtful."""
    repeats: dict[str, tuple[int, ...]]
    """For each zone that has several clips, all their counts, from the highest."""
    positive_zones: int | None = None
    """How many zones count 3 or more. None unless the visit is `complete`."""
    mean_percent: float | None = None
    """The mean share of the pleura that B-lines cover. None unless every zone has one."""
    corrected_sites: tuple[str, ...] = ()
    """The zones in which a person has corrected the model."""
    labellers: tuple[str, ...] = ()
    """Who counted or corrected it."""


@dataclass(frozen=True)
class Treatment:
    """A dialysis treatment, with the visits before and after it. The figures are those of `VisitScore`."""

    patient_id: str
    treatment: int
    """Its place among the patient's treatments that have scans, from 1."""
    day: int | None
    pre_score: int | None
    post_score: int | None
    change: int | None
    """Post minus pre, over the zones that both visits have."""
    paired_zones: int
    """How many zones that is."""
    complete: bool
    """Both visits have every zone."""
    pre_positive_zones: int | None
    post_positive_zones: int | None
    pre_mean_percent: float | None
    post_mean_percent: float | None
    score: int | None
    """That of its only visit, if that is neither pre nor post."""
    pre_visit: str | None
    post_visit: str | None
    n_visits: int
    """How many of its visits have counts."""
    clinical: dict[str, float | str] = field(default_factory=dict)
    """The values that were carried over from the clinical tables."""


class LeftOutReason(StrEnum):
    EXCLUDED = auto()
    BLANK = auto()
    NOT_ASSESSABLE = auto()
    UNKNOWN_PATIENT = auto()
    UNKNOWN_VISIT = auto()
    NO_SITE = auto()
    OTHER_SITE = auto()


LEFT_OUT = {
    LeftOutReason.EXCLUDED: "that a steward has excluded",
    LeftOutReason.BLANK: "with nothing in any frame",
    LeftOutReason.NOT_ASSESSABLE: "that cannot be assessed, as where no pleura is seen",
    LeftOutReason.UNKNOWN_PATIENT: "whose patient is unknown",
    LeftOutReason.UNKNOWN_VISIT: "with no visit, which repeat a zone and so may be of two examinations",
    LeftOutReason.NO_SITE: "with no chest zone",
    LeftOutReason.OTHER_SITE: "of zones outside the protocol",
}


@dataclass(frozen=True)
class LeftOut:
    """A clip, or a clinician's count, that is in no score."""

    source_sha256: str | None
    patient_id: str | None
    site: str | None
    b_line_count: int | None
    reason: LeftOutReason


@dataclass(frozen=True)
class Corrected:
    """A correction that took the place of the model's count. A count is None where it is not assessable."""

    patient_id: str
    visit: str | None
    zone: str | None
    clip_id: str | None
    """None if the whole zone was corrected."""
    model_count: int | None
    b_line_count: int | None
    labeller: str


@dataclass(frozen=True)
class ClinicalJoin:
    """What became of the clinical tables' columns and rows."""

    columns: dict[str, str]
    """Each column that was carried over, and the heading that it had."""
    numeric: tuple[str, ...]
    """Those of them that hold numbers."""
    left_out: dict[str, str]
    """Each other heading, and why it stays behind."""
    rows: int
    joined_rows: int
    treatments_without_row: int
    problems: tuple[str, ...]
    """The rows that found no scan, and the cells that could not be read. These may quote real ids and dates."""
    notes: tuple[str, ...] = ()
    """How each table was joined."""


@dataclass(frozen=True)
class Scores(Displayed):
    sites: tuple[str, ...]
    """The protocol's zones."""
    visits: tuple[VisitScore, ...]
    """By patient, and then in the order of time."""
    left_out: tuple[LeftOut, ...]
    table: Path | None
    """The CSV file, if one was written. The same table lies beside it as parquet."""
    charts: tuple[Path, ...]
    scoring_version: int | None
    """The rule by which the clips were counted. None for clinicians' counts, or a table made elsewhere."""
    zone_note: str = ""
    """Which of the clips' names, such as `RAS` or `zone 5`, were taken for which zone."""
    treatments: tuple[Treatment, ...] = ()
    corrections: tuple[Corrected, ...] = ()
    clinical: ClinicalJoin | None = None
    analysis: Path | None = None
    """The CSV file with a row for each treatment, if one was written."""
    folder: Path | None = None
    """The predictions that were summed."""
    labellers: tuple[str, ...] = ()
    """The raters whose counts were summed, if not a model's."""
    clip_ids: tuple[str, ...] = field(default=(), repr=False)
    """The clips behind these scores, which the record of copies lists."""

    def __str__(self) -> str:
        parts = (_describe_visits, _describe_changes, _describe_corrections, _describe_left_out, _describe_clinical)
        return "\n".join([*(line for part in parts for line in part(self)), *_describe_files(self)])

    def _as_text(self) -> str:
        return str(self)


def _describe_visits(result: Scores) -> Iterator[str]:
    rows = [
        [
            *(visit.patient_id, _visit_label(visit), _shown(visit.score), f"{len(visit.counts)}/{len(result.sites)}"),
            *(_zone_cell(visit, zone) for zone in result.sites),
            *(_shown(visit.positive_zones), _shown(visit.mean_percent, ".0f"), " ".join(visit.missing_sites)),
        ]
        for visit in result.visits[:_MOST_ROWS]
    ]
    if rows:
        headings = ["Patient", "Visit", "Score", "Zones", *result.sites, "Positive", "Mean %", "Missing"]
        yield text_table(headings, rows, f"<<{'>' * (len(headings) - 3)}<")
    yield from _more(result.visits, f", in {result.table}" if result.table else "")
    if result.labellers:
        yield f"These are the counts of {' and '.join(result.labellers)}."
    if result.zone_note:
        yield result.zone_note
    if incomplete := sum(not visit.complete for visit in result.visits):
        yield f"No score for {count(incomplete, 'visit')}, since a missing zone is not a zero."
    if any(visit.confluent_sites for visit in result.visits):
        yield "* With confluent lines."
    if any(visit.visit_order is None for visit in result.visits):
        yield "? Nothing shows the visit's place in time."
    if result.scoring_version == OLD_SCORING_VERSION:
        yield "Counted by the old rule, which takes a white lung for one line. Predict again before you compare."
    if any(visit.visit is None for visit in result.visits):
        yield "A patient's clips that name no visit are taken as one. A `visit` group in the pattern tells them apart."
    if repeated := [visit for visit in result.visits if visit.repeats]:
        yield "Zones with several clips count once. If these are of two examinations, give each its own visit:"
        for visit in repeated[:_MOST_ROWS]:
            zones = "; ".join(f"{zone} counted {_counts(counts)}" for zone, counts in visit.repeats.items())
            yield f"  {visit.patient_id}, visit {_visit_label(visit)}: {zones}"
        yield from _more(repeated)
    if doubtful := sorted({visit.patient_id for visit in result.visits if visit.doubt}):
        yield f"Doubtful identities: {', '.join(doubtful)}."


def _describe_changes(result: Scores) -> Iterator[str]:
    if not (paired := [one for one in result.treatments if one.change is not None]):
        return
    rows = [
        [
            *(one.patient_id, one.treatment, _shown(one.pre_score), _shown(one.post_score)),
            *(f"{one.change:+}", f"{one.paired_zones}/{len(result.sites)}"),
        ]
        for one in paired[:_MOST_ROWS]
    ]
    yield ""
    yield text_table(["Patient", "Treatment", "Pre", "Post", "Change", "Zones"], rows, "<>>>>>")
    yield from _more(paired, f", in {result.analysis}" if result.analysis else "")
    yield "The change is post minus pre, over the zones that both visits have."
    if len(changes := [one.change or 0 for one in paired if one.complete]) > 1:
        yield f"Its median is {median(changes):+g}, over the {len(changes):,} treatments with every zone."


def _describe_corrections(result: Scores) -> Iterator[str]:
    if result.corrections:
        labels = {(visit.patient_id, visit.visit): _visit_label(visit) for visit in result.visits}
        yield "! Corrected by a person:"
        for one in result.corrections[:_MOST_ROWS]:
            where = f"{one.patient_id}, visit {labels.get((one.patient_id, one.visit), '?')}, {one.zone or one.clip_id}"
            before, after = ("no count" if n is None else n for n in (one.model_count, one.b_line_count))
            yield f"  {where}: from {before} to {after}, by {one.labeller}"
        yield from _more(result.corrections)


def _describe_left_out(result: Scores) -> Iterator[str]:
    others = ", ".join(sorted({str(clip.site) for clip in result.left_out if clip.reason == LeftOutReason.OTHER_SITE}))
    for reason, number in Counter(clip.reason for clip in result.left_out).items():
        which = f": {others}" if reason == LeftOutReason.OTHER_SITE else ""
        yield f"Left out: {count(number, 'clip' if result.folder else 'count')} {LEFT_OUT[reason]}{which}."
        if reason == LeftOutReason.UNKNOWN_VISIT:
            yield from _describe_unplaced(clip for clip in result.left_out if clip.reason == reason)


def _describe_unplaced(clips: Iterable[LeftOut]) -> Iterator[str]:
    """A line for each patient, with the counts that are in no score."""
    counts: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for clip in clips:
        counts[str(clip.patient_id)][str(clip.site)].append(clip.b_line_count or 0)
    for patient_id, zones in sorted(counts.items()):
        yield f"  {patient_id}: " + "; ".join(f"{zone} counted {_counts(zones[zone])}" for zone in sorted(zones))


def _describe_clinical(result: Scores) -> Iterator[str]:
    if not (join := result.clinical):
        return
    yield ""
    yield from join.notes
    yield f"Carried over: {', '.join(join.columns) or 'no column'}."
    by_reason = defaultdict(list)
    for heading, reason in join.left_out.items():
        by_reason[reason].append(f"`{heading}`")
    yield from (f"Left behind, {reason}: {', '.join(headings)}." for reason, headings in by_reason.items())
    yield from join.problems[:_MOST_ROWS]
    yield from _more(join.problems, ". The JSON output has them all.")
    if join.treatments_without_row:
        yield f"No clinical row for {count(join.treatments_without_row, 'treatment')}."


def _describe_files(result: Scores) -> Iterator[str]:
    if result.scoring_version:
        yield NOT_VALIDATED
    if result.table:
        visits, charts = count(len(result.visits), "visit"), count(len(result.charts), "chart")
        yield f"Wrote {result.table}, with {visits}, and {charts}."
    if result.analysis:
        yield f"Wrote {result.analysis}, with {count(len(result.treatments), 'treatment')}."


def _zone_cell(visit: VisitScore, zone: str) -> str:
    return (
        f"{visit.counts.get(zone, '-')}{'*' * (zone in visit.confluent_sites)}{'!' * (zone in visit.corrected_sites)}"
    )


def _visit_label(visit: VisitScore) -> str:
    return f"{visit.visit_order or '?'} {visit.phase or ''}".strip()


def _shown(number: float | None, form: str = "") -> str:
    return "-" if number is None else format(number, form)


def _more(items: Sequence[object], where: str = "") -> Iterator[str]:
    if len(items) > _MOST_ROWS:
        yield f"... and {len(items) - _MOST_ROWS:,} more{where}"


def _counts(counts: Iterable[int]) -> str:
    return " and ".join(map(str, counts))
