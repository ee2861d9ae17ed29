"""One clip's chest zone and visit, as a person sets them while they watch it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count

import pandas as pd

from lusdata.advice import Command
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.identity.key import open_key
from lusdata.identity.patients import read_aliases
from lusdata.identity.pseudonyms import ClipSubject, subjects_in
from lusdata.identity.visit_names import date_order, phase_of, without_phase
from lusdata.identity.visits import Visit, visits_of
from lusdata.manifests.schemas import CLIPS, SUBJECTS, ZONE_RATINGS, Phase
from lusdata.stewardship.describing import checked_zone
from lusdata.stewardship.directory import require_identities
from lusdata.workspace.workspace import Change, Workspace

NEW_VISIT = "new"

_Subjects = dict[str, ClipSubject]


def describe_clip(
    clip_id: str,
    *,
    zone: str | None = None,
    visit_of: str | None = None,
    phase: str | None = None,
    workspace: StrPath = ".",
) -> None:
    """Set an ingested clip's zone or visit. What is not given stays as it is.

    Args:
        zone: Such as `R1` or `right anterior superior`. Empty text takes the zone away.
        visit_of: Another clip of the patient, whose visit this one joins, or `new` for a visit of its own.
        phase: `pre` or `post`, or empty text for neither. It names the clip's whole visit. A clip with no date and no
            visit but `pre` or `post` moves by itself.

    >>> lusdata.describe_clip(min(Path("study/frames").glob("C*")).name, zone="left 2", workspace="study")
    """
    if phase not in (None, "", *Phase):
        raise LusError(f"A visit is `pre`, `post` or neither, not {phase!r}.")
    opened = Workspace.open(workspace)
    with opened.change() as change:
        clips = change.read(CLIPS)
        if not (is_clip := clips["clip_id"] == clip_id).any():
            raise LusError(f"{opened.root} has no ingested clip {clip_id}.")
        if zone is not None:
            clips.loc[is_clip, "site"] = checked_zone(zone) if zone else None
        if visit_of is not None or phase is not None:
            require_identities(opened)
            patient = _Patient(change, clips, clips.loc[is_clip, "patient_id"].iloc[0])
            if visit_of is not None:
                patient.move(clip_id, visit_of)
            if phase is not None:
                patient.name_visit(clip_id, phase)
            clips = patient.write(clips)
        change.write(CLIPS, clips)
        change.commit(f"set the zone or visit of {clip_id}")


class _Patient:
    """One patient's clips while their visits are edited.

    Visits are derived from the private table. So a clip is moved by changing its row there, and the result is checked.
    """

    def __init__(self, change: Change, clips: pd.DataFrame, patient_id: str) -> None:
        self._change, self._patient_id, self._key = change, patient_id, open_key(change.workspace)
        self._table = change.read(SUBJECTS)
        pseudonyms = [patient_id, *(alias for alias, kept in read_aliases(change).items() if kept == patient_id)]
        self._subjects = subjects_in(self._table[self._table["patient_id"].isin(pseudonyms)])
        self._ingested = self._subjects.keys() & set(clips["clip_id"].tolist())
        self._usual_order = date_order(self._table.loc[self._table["clip_id"].isin(clips["clip_id"]), "visit_name"])
        self._visits = self._visits_of(self._subjects)

    def move(self, clip_id: str, visit_of: str) -> None:
        if visit_of != NEW_VISIT and not self._visit_with(visit_of):
            raise LusError(f"{visit_of} is not a clip of the same patient that has a visit.")
        joined = set() if visit_of == NEW_VISIT else self._visit_with(visit_of)
        if clip_id in joined:
            return
        name = self._subjects[visit_of].visit_name if joined else ""
        phase = self._visits[visit_of].phase if joined else None
        changes = dict.fromkeys([clip_id] if name else [clip_id, *joined], name or self._unused_name())
        self._regroup(clip_id, joined, changes, phase, "They were recorded too far apart to be one visit.")

    def name_visit(self, clip_id: str, phase: str) -> None:
        subject, together = self._subjects[clip_id], self._visit_with(clip_id)
        phase_only = {c: name for c, s in self._subjects.items() if (name := s.visit_name) and not without_phase(name)}
        if not together or (clip_id in phase_only and not subject.study_date):
            joined = {c: name for c, name in phase_only.items() if phase_of(name) == phase and c != clip_id}
            name = min(joined.values(), default=phase)
            self._regroup(clip_id, set(joined), {clip_id: name}, None, f"Choose which `{phase}` visit it belongs to.")
            return
        names = {c: without_phase(self._subjects[c].visit_name) for c in together}
        if phase_of(subject.visit_name) and not names[clip_id]:
            names = dict.fromkeys(together, self._unused_name())
        self._regroup(clip_id, together - {clip_id}, names, phase or None, "That would make one visit of two.")

    def write(self, clips: pd.DataFrame) -> pd.DataFrame:
        """Store the private rows, and return `clips` with the visits that follow from them."""
        others = self._table[~self._table["clip_id"].isin(list(self._subjects))]
        self._change.write(SUBJECTS, pd.concat([others, SUBJECTS.rows(map(vars, self._subjects.values()))]))
        ingested = {c: self._subjects[c] for c in self._ingested}
        visits = self._visits if len(ingested) == len(self._subjects) else self._visits_of(ingested)
        theirs = clips["clip_id"].isin(list(visits))
        rows = CLIPS.rows(row | vars(visits[row["clip_id"]]) for row in CLIPS.records(clips[theirs]))
        return pd.concat([clips[~theirs], rows])

    def _regroup(
        self, clip_id: str, joined: set[str], names: Mapping[str, str], phase: str | None, otherwise: str
    ) -> None:
        """Give clips the visit `names` and the `phase`.

        Afterwards `clip_id` must share a visit with exactly the clips in `joined`, and no other clip may have moved.
        If not, nothing changes, and the error gives the reason `otherwise`.
        """
        new = self._subjects | {c: replace(self._subjects[c], visit_name=n, phase=phase) for c, n in names.items()}
        new_visits = self._visits_of(new)
        before, after = _groups(self._visits), _groups(new_visits)
        with_clip = next((group for group in after if clip_id in group), frozenset({clip_id}))
        if with_clip != joined | {clip_id} or _without(before, clip_id) != _without(after, clip_id):
            remedy = "{} A steward can rename visits with {}."
            raise LusError("The visit was not changed.", remedy, otherwise, Command.CLIPS_DESCRIBE)
        if stays := self._visit_with(clip_id) - with_clip:
            self._leave_zone_counts(clip_id, min(stays))
        self._subjects, self._visits = new, new_visits

    def _leave_zone_counts(self, clip_id: str, other_clip_id: str) -> None:
        """A clinician's counts belong to the visit but are stored under one clip, so they pass to a clip that stays."""
        counts = self._change.read(ZONE_RATINGS)
        if (on_clip := counts["clip_id"] == clip_id).any():
            counts = pd.concat([counts[~on_clip], counts[on_clip].assign(clip_id=other_clip_id)])
            self._change.write(ZONE_RATINGS, counts.drop_duplicates(list(ZONE_RATINGS.key)))

    def _visits_of(self, subjects: _Subjects) -> dict[str, Visit]:
        order = date_order(subject.visit_name for subject in subjects.values()) or self._usual_order
        return dict(visits_of(self._key, self._patient_id, [subjects[c] for c in sorted(subjects)], order, {}))

    def _visit_with(self, clip_id: str) -> set[str]:
        """The clips of this one's visit. There are none if it has no visit."""
        return set(next((group for group in _groups(self._visits) if clip_id in group), ()))

    def _unused_name(self) -> str:
        used = {subject.visit_name.casefold() for subject in self._subjects.values()}
        first = len(_groups(self._visits)) + 1
        return next(name for number in count(first) if (name := f"visit {number}") not in used)


def _groups(visits: Mapping[str, Visit]) -> set[frozenset[str]]:
    """The clips of each visit."""
    ids = {visit.visit for visit in visits.values()} - {None}
    return {frozenset(c for c, visit in visits.items() if visit.visit == one) for one in ids}


def _without(groups: Iterable[frozenset[str]], clip_id: str) -> set[frozenset[str]]:
    return {rest for group in groups if (rest := group - {clip_id})}
