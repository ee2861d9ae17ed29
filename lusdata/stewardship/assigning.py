"""`lus clips assign`: chest zones, and pre and post, from the order in which clips were recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import date
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lusdata.advice import Command, Option, Placeholder
from lusdata.disk import StrPath
from lusdata.display import Displayed
from lusdata.errors import LusError
from lusdata.identity.key import open_key
from lusdata.identity.known import clip_visits
from lusdata.identity.patients import read_aliases
from lusdata.identity.pseudonyms import DAY_S, past_midnight
from lusdata.identity.study_protocol import remember_order
from lusdata.identity.visits import LONGEST_PAUSE_S, Visit
from lusdata.identity.zones import zone_list, zone_protocol
from lusdata.ingestion.held import held_results, held_subjects
from lusdata.manifests.predictions import CLIPS_FILE, SCORED_CLIPS
from lusdata.manifests.schemas import CLIPS, PUBLIC_SOURCES, SUBJECTS, Phase
from lusdata.manifests.table import plain_rows
from lusdata.sources.clip import Mode
from lusdata.stewardship.describing import ingested_column, set_columns
from lusdata.stewardship.directory import require_identities
from lusdata.stewardship.predictions import update_zones_and_phases
from lusdata.study.workspaces import prediction_folders
from lusdata.wording import count
from lusdata.workspace.cohort import is_usable
from lusdata.workspace.exports import exports_locked
from lusdata.workspace.workspace import Workspace

_MOST_LINES = 50


class UnassignedReason(StrEnum):
    WRONG_NUMBER = auto()
    NO_TIMES = auto()
    OTHER_ZONES = auto()
    NOT_TWO_VISITS = auto()
    NO_ORDER = auto()
    TOO_CLOSE = auto()
    OTHER_PHASE = auto()


_REASONS = {
    UnassignedReason.WRONG_NUMBER: "no zones, since it has {clips}, not {zones}",
    UnassignedReason.NO_TIMES: "no zones, since its clips do not each have a time of their own",
    UnassignedReason.OTHER_ZONES: "it has zones already, which differ from this order",
    UnassignedReason.NOT_TWO_VISITS: "neither pre nor post, since its day does not have two visits",
    UnassignedReason.NO_ORDER: "neither pre nor post, since its date or its place in the day is unknown",
    UnassignedReason.TOO_CLOSE: "neither pre nor post, since the day's other visit is within an hour",
    UnassignedReason.OTHER_PHASE: "neither pre nor post, since the day's other visit has the name that it would get",
}


@dataclass(frozen=True)
class UnassignedVisit:
    """A visit that is left for a person."""

    patient_id: str
    visit_order: int | None
    reason: UnassignedReason
    clip_ids: tuple[str, ...]


@dataclass(frozen=True)
class Assignment(Displayed):
    order: tuple[str, ...]
    pre_post: bool
    zoned_visits: int
    """How many visits this call gave zones."""
    named_visits: int
    """How many it called pre or post."""
    left: tuple[UnassignedVisit, ...]
    predictions: tuple[Path, ...]
    """The workspace's folders of predictions, which now have these zones and names."""
    outdated_predictions: tuple[Path, ...]
    """Those that need another `predict` first, since they are in use or their patients or visits have changed."""

    def __str__(self) -> str:
        lines = [
            f"{visit.patient_id}, visit {visit.visit_order or '?'}: "
            + _REASONS[visit.reason].format(clips=count(len(visit.clip_ids), "clip"), zones=len(self.order))
            for visit in self.left[:_MOST_LINES]
        ]
        if len(self.left) > _MOST_LINES:
            lines.append(f"... and {len(self.left) - _MOST_LINES:,} more. The JSON output has them all.")
        if self.order:
            lines.append(f"Gave {count(self.zoned_visits, 'visit')} the zones {' '.join(self.order)}, in that order.")
        if self.pre_post:
            lines.append(f"Called {count(self.named_visits, 'visit')} pre or post.")
        if self.left:
            lines.append(f"Left for a person: {count(len({visit.clip_ids for visit in self.left}), 'visit')}.")
        return "\n".join(lines)

    def _as_text(self) -> str:
        return str(self)


class _Clip(NamedTuple):
    clip_id: str
    time_s: float | None
    """Its own time, or else its study's, since midnight of the study's date."""
    study_date: date | None
    has_own_time: bool
    n_frames: int | None
    """None if it cannot be counted."""


@dataclass(frozen=True)
class _Examination:
    patient_id: str
    visit: Visit
    clips: list[_Clip]
    """Its B-mode cines, or its stills if it has no cine."""
    all_clips: list[_Clip]

    def unassigned(self, reason: UnassignedReason) -> UnassignedVisit:
        return UnassignedVisit(self.patient_id, self.visit.visit_order, reason, tuple(c.clip_id for c in self.clips))

    @property
    def times_s(self) -> list[float]:
        """The times of day that are known."""
        return [clip.time_s % DAY_S for clip in self.clips if clip.time_s]


def assign_by_time(
    order: str | Sequence[str] | None = None,
    *,
    pre_post: bool = False,
    overwrite: bool = False,
    workspace: StrPath = ".",
) -> Assignment:
    """Give ingested and predicted clips their zones, and visits their names, by when they were recorded.

    A visit that does not fit is left as it is, and listed.

    Args:
        order: The zones in the order in which they were scanned, such as `R1-R4,L1-L4`. They become the study's
            protocol, unless some clips have other zones.
        pre_post: Call the first of a day's two visits `pre`, and the second `post`.
        overwrite: Replace zones that differ from `order`.

    >>> result = lusdata.assign_by_time("R1-R4,L1-L4", pre_post=True, workspace="study")
    >>> result.order[4], "not_two_visits" in {visit.reason for visit in result.left}
    ('L1', True)
    """
    zones = _checked_order(order, pre_post=pre_post)
    opened = Workspace.open(workspace)
    require_identities(opened)
    with opened.change() as change:
        key, subjects, folders = open_key(opened), change.read(SUBJECTS), prediction_folders(opened)
        ingested = ingested_column(opened, "site")
        zone_of = dict(plain_rows(subjects[["clip_id", "site"]])) | ingested
        if held_results(opened):  # A held clip has its place in the order, though it cannot be given its zone yet.
            held = SUBJECTS.rows(map(vars, held_subjects(opened, key)))
            subjects = pd.concat([subjects, held]).drop_duplicates("clip_id", keep="last", ignore_index=True)
        placed = clip_visits(subjects, read_aliases(change), key)
        examinations = list(_examinations(subjects, placed, _frame_counts(opened, folders)))
        if not examinations:
            raise LusError(
                f"{opened.root} knows no B-mode clips of your own that are ingested or in a folder of predictions.",
                "Run {} or {} first.",
                *(Command.INGEST(Placeholder("PATH")), Command.PREDICT(Placeholder("PATH"), out=Placeholder("DIR"))),
            )
        new_zones, left = _zones(examinations, zones, zone_of, overwrite=overwrite) if zones else ({}, [])
        new_phases, unnamed = _phases(examinations) if pre_post else ({}, [])
        set_columns(change, CLIPS, site=new_zones, phase=new_phases)
        set_columns(change, SUBJECTS, site={c: new_zones[c] for c in new_zones.keys() - ingested}, phase=new_phases)
        change.commit(f"clips assign: zones of {count(len(new_zones), 'clip')}, pre or post of {len(new_phases)}")
        if zones:
            now = zone_of | new_zones
            in_use = {zone for exam in examinations for clip in exam.clips if (zone := now.get(clip.clip_id))}
            remember_order(opened, zones, in_use)
    visit_of = dict(plain_rows(placed[["clip_id", "visit"]]))
    phase_of = dict(plain_rows(placed[["clip_id", "phase"]])) | new_phases
    with exports_locked(opened):
        updated = [
            folder for folder in folders if update_zones_and_phases(folder, visit_of, zone_of | new_zones, phase_of)
        ]
    return Assignment(
        order=zones,
        pre_post=pre_post,
        zoned_visits=len({visit_of[clip_id] for clip_id in new_zones}),
        named_visits=len({visit_of[clip_id] for clip_id in new_phases}),
        left=tuple(sorted([*left, *unnamed], key=lambda visit: (visit.patient_id, visit.visit_order or 0))),
        predictions=tuple(updated),
        outdated_predictions=tuple(folder for folder in folders if folder not in updated),
    )


def _checked_order(order: str | Sequence[str] | None, *, pre_post: bool) -> tuple[str, ...]:
    example = Option("order", "R1-R4,L1-L4")
    if order is None:
        if pre_post:
            return ()
        raise LusError("Nothing to assign.", "Give {}, {} or both.", example, Option("pre_post", True))
    zones = zone_list(str(order) if isinstance(order, int) else order)
    if len(zones) == 1 and zones[0].isdecimal():
        problem = f"{zones[0]} does not say which zone comes first, and clinics differ in that."
        raise LusError(problem, "Name the zones as they were scanned, as in {}.", example)
    if twice := [zone for zone, number in Counter(zones).items() if number > 1]:
        raise LusError(f"The order has {twice[0]} twice.", "Name each zone once, as in {}.", example)
    return tuple(zones)


def _frame_counts(workspace: Workspace, folders: Sequence[Path]) -> dict[str, int]:
    """The number of frames of each clip that can be counted: one that is in B-mode and not excluded.

    Of a clip that was only predicted, the workspace knows neither, so its folder of predictions must tell.
    """
    counts: dict[str, int] = {}
    for folder in folders:
        with suppress(LusError):
            scored = SCORED_CLIPS.read(folder / CLIPS_FILE, ["clip_id", "n_frames"])
            counts |= zip(scored["clip_id"].tolist(), scored["n_frames"].tolist(), strict=True)
    clips = workspace.read(CLIPS, ["clip_id", "n_frames", "mode", "excluded"])
    usable = clips["n_frames"].where(is_usable(clips), 0)
    counts |= zip(clips["clip_id"].tolist(), usable.tolist(), strict=True)
    for clip_id, held in held_results(workspace).items():
        if held.header and held.header.mode == Mode.B_MODE:
            counts.setdefault(clip_id, held.header.declared_frames or 1)
    return {clip_id: number for clip_id, number in counts.items() if number}


def _examinations(subjects: pd.DataFrame, placed: pd.DataFrame, n_frames: Mapping[str, int]) -> Iterator[_Examination]:
    """`placed` are the `clip_visits` of these rows of `subjects`."""
    scan_time_s = past_midnight(subjects["scan_time_s"], subjects["study_time_s"])
    rows = placed.assign(
        time_s=scan_time_s.fillna(subjects["study_time_s"]),
        study_date=subjects["study_date"],
        has_own_time=scan_time_s.notna(),
        number=placed.groupby(["patient_id", "visit"], dropna=False).ngroup(),
    )[~subjects["source"].isin(PUBLIC_SOURCES)]
    groups: dict[int, list[_Clip]] = defaultdict(list)
    for number, clip_id, time_s, day, has_own_time in plain_rows(rows[["number", *_Clip._fields[:-1]]]):
        groups[number].append(_Clip(clip_id, time_s, day, has_own_time, n_frames.get(clip_id)))
    # An examination may run past midnight.
    firsts = rows.sort_values("shifted_date").drop_duplicates("number")
    for number, patient_id, *visit in plain_rows(firsts[["number", "patient_id", *(f.name for f in fields(Visit))]]):
        usable = [clip for clip in groups[number] if clip.n_frames]
        if clips := [clip for clip in usable if clip.n_frames != 1] or usable:
            yield _Examination(patient_id, Visit(*visit), clips, groups[number])


def _zones(
    examinations: Sequence[_Examination], order: Sequence[str], zone_of: Mapping[str, str | None], *, overwrite: bool
) -> tuple[dict[str, str], list[UnassignedVisit]]:
    """The new zones by clip, and the visits that do not fit the order."""
    same_as = zone_protocol(order).read(filter(None, set(zone_of.values()))).zones
    zones: dict[str, str] = {}
    left = []
    for exam in examinations:
        times = {
            (c.study_date or date.min).toordinal() * DAY_S + c.time_s: c.clip_id
            for c in exam.clips
            if c.time_s is not None
        }
        # If only some clips have a time of their own, the study's time cannot place the others among them.
        if len({clip.has_own_time for clip in exam.clips}) > 1:
            times = {}
        if len(exam.clips) == len(times) == len(order) and exam.visit.visit:
            wanted = dict(zip((times[time] for time in sorted(times)), order, strict=True))
            new = {c: zone for c, zone in wanted.items() if c in zone_of and same_as.get(zone_of[c] or "") != zone}
            if overwrite or not any(zone_of[clip_id] for clip_id in new):
                zones |= new
            else:
                left.append(exam.unassigned(UnassignedReason.OTHER_ZONES))
        elif overwrite or not all(zone_of.get(clip.clip_id) for clip in exam.clips):
            timed = len(times) == len(exam.clips) and exam.visit.visit
            left.append(exam.unassigned(UnassignedReason.WRONG_NUMBER if timed else UnassignedReason.NO_TIMES))
    return zones, left


def _phases(examinations: Sequence[_Examination]) -> tuple[dict[str, Phase], list[UnassignedVisit]]:
    """The new phases by clip, and the visits that cannot be called pre or post."""
    days: dict[tuple[str, date | None], list[_Examination]] = defaultdict(list)
    for exam in sorted(examinations, key=lambda exam: exam.visit.visit_order or 0):
        days[exam.patient_id, exam.visit.shifted_date].append(exam)
    phases: dict[str, Phase] = {}
    left = []
    for day in days.values():
        if reason := _why_not_a_pair(day):
            left += [exam.unassigned(reason) for exam in day if not exam.visit.phase]
        else:
            for exam, phase in zip(day, Phase, strict=True):
                phases |= {clip.clip_id: phase for clip in exam.all_clips if not exam.visit.phase}
    return phases, left


def _why_not_a_pair(day: Sequence[_Examination]) -> UnassignedReason | None:
    if not all(exam.visit.shifted_date and exam.visit.visit_order for exam in day):
        return UnassignedReason.NO_ORDER
    if len(day) != len(Phase):
        return UnassignedReason.NOT_TWO_VISITS
    first, second = day
    if first.visit.phase == Phase.POST or second.visit.phase == Phase.PRE:
        return UnassignedReason.OTHER_PHASE
    # Two visits this close are one examination whose study was started again.
    earlier, later = first.times_s, second.times_s
    if earlier and later and min(later) - max(earlier) <= LONGEST_PAUSE_S:
        return UnassignedReason.TOO_CLOSE
    return None
