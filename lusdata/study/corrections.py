"""A person's corrections of a model's counts.

They change the model's scores and nothing else. Whoever corrects a count has seen it, so a correction is no
independent rating, and agreement never reads one.
"""

from dataclasses import dataclass

from lusdata.advice import Advice, Command, Option
from lusdata.b_line_count import HIGHEST_COUNT
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.known import known_clips
from lusdata.identity.zones import parse_zone
from lusdata.labels.count_tables.entries import Visit
from lusdata.labels.count_tables.matching import NoMatchError, Study
from lusdata.labels.labellers import checked_name
from lusdata.labels.typed_counts import TypedCount, UnreadableCountError, read_count
from lusdata.manifests.schemas import CLIPS, CORRECTIONS, SUBJECTS
from lusdata.manifests.table import Record
from lusdata.workspace.workspace import Change, Workspace


@dataclass(frozen=True)
class Correction:
    count: int | str
    """As `correct_count` takes it: a number, or text such as `n/a` or `60%`."""
    labeller: str


def correct_count(
    count: int | str | None,
    *,
    labeller: str = "",
    clip: str | None = None,
    patient: str | None = None,
    visit: str | None = None,
    zone: str | None = None,
    workspace: StrPath = ".",
) -> Correction | None:
    """Overrule the model's count of a clip or a zone, and return the correction that stood before, if any.

    Args:
        count: 0 to 10, or text as in a table of counts, such as `60%` or `n/a`. None withdraws the correction.
        labeller: Who corrects it.
        clip: A clip's id. Alone, it corrects that clip, and its zone takes its highest cine as usual.
        patient: A pseudonym or the hospital's id, in place of `clip`.
        visit: With `patient`, as a table would have it: `2026-03-01 pre`, or the visit's number.
        zone: Corrects this zone at that visit, whatever its clips count.

    >>> clip = lustrain.predict(out="predictions", workspace="study").clips[0].clip_id
    >>> lusdata.correct_count(4, clip=clip, labeller="Dr A", workspace="study")
    >>> lusdata.correct_count(None, clip=clip, workspace="study")
    Correction(count=4, labeller='Dr A')
    """
    if bool(clip) == bool(patient) or (patient and not zone) or (clip and visit):
        raise LusError(
            "Say what to correct.",
            "Give {}, or {} with {} and {}.",
            *(Option("clip"), Option("patient"), Option("visit"), Option("zone")),
        )
    opened = Workspace.open(workspace)
    with opened.change() as change:
        if clip:
            _require_clip(opened, clip)
        clip_ids, zone = _zone_at_visit(opened, clip, patient, visit, zone) if zone else ([str(clip)], None)
        before = _put_correction(change, clip_ids, count, labeller=labeller, zone=zone)
        what = f"zone {zone} at the visit of {clip_ids[0]}" if zone else clip_ids[0]
        change.commit(f"withdrew the correction of {what}" if count is None else f"corrected the count of {what}")
    return before


def _put_correction(
    change: Change, clip_ids: list[str], count: int | str | None, *, labeller: str, zone: str | None
) -> Correction | None:
    """Replace a correction, and return the earlier one. `clip_ids` are one clip, or with a `zone` a visit's."""
    new = [] if count is None else [{"clip_id": clip_ids[0], "zone": zone} | _count_columns(count, labeller)]
    rows = change.read(CORRECTIONS)
    earlier = rows["clip_id"].isin(clip_ids) & (rows["zone"].fillna("") == (zone or ""))
    if new or earlier.any():
        change.write(CORRECTIONS, CORRECTIONS.rows([*CORRECTIONS.records(rows[~earlier]), *new]))
    return next(map(_as_correction, CORRECTIONS.records(rows[earlier])), None)


def _count_columns(count: int | str, labeller: str) -> Record:
    try:
        value: TypedCount | None = read_count(str(count))
    except UnreadableCountError:
        value = None
    if value is None or (value.b_line_count or 0) > HIGHEST_COUNT:
        raise LusError(f"{count!r} is not a count.", "Write 0 to 10, white lung, 60%, or n/a if it cannot be assessed.")
    if not labeller.strip():
        raise LusError("A correction is recorded under a name.", "Give yours with {}.", Option("labeller"))
    return {"labeller": checked_name(labeller), "assessable": value.b_line_count is not None, **value._asdict()}


def _as_correction(row: Record) -> Correction:
    count = row["b_line_count"] if row["b_line_percent"] is None else f"{row['b_line_percent']:g}%"
    if count is None:
        return Correction("n/a", row["labeller"])
    return Correction(f"confluent {count}" if row["confluent"] else count, row["labeller"])


def _require_clip(workspace: Workspace, clip_id: str) -> None:
    manifests = (CLIPS, SUBJECTS) if workspace.has_private else (CLIPS,)
    if not any((workspace.read(manifest, ["clip_id"])["clip_id"] == clip_id).any() for manifest in manifests):
        remedy = "A clip's id starts the name of its picture, and {} lists them all."
        raise LusError(f"{workspace.root} knows no clip {clip_id!r}.", remedy, Command.CLIPS_TEMPLATE)


def _zone_at_visit(
    workspace: Workspace, clip: str | None, patient: str | None, visit: str | None, zone: str
) -> tuple[list[str], str]:
    """The visit's clips, those of the zone first, and the zone as clips name it."""
    clips = known_clips(workspace)
    names = sorted(clips["zone"].dropna().unique())
    if (spelling := parse_zone(zone)) is None or spelling not in names:
        remedy = f"Name one of {', '.join(names)}." if names else Advice("Run {} first.", Command.CLIPS_ASSIGN)
        raise LusError(f"No clip here is of a zone called {zone!r}.", remedy)
    study, asked = Study(workspace, clips), Visit(str(patient), "", (visit,) if visit else ())
    visits = study.with_clips()
    if clip:
        scans = next(one for one in visits if clip in dict(one.clips))
    elif isinstance(found := study.match([asked], [asked])[asked], NoMatchError):
        raise LusError(f"Nothing was corrected: {found}.")
    else:
        scans = found
    return [clip_id for clip_id, _ in sorted(scans.clips, key=lambda one: one[1] != spelling)], spelling
