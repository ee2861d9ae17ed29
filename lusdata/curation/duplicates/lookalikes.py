"""Patients with a clip that looks like one which a model has seen, though no hash of it is the same."""

from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np
import pandas as pd

from lusdata.curation.duplicates.clips import (
    SearchedClip,
    distorted_pairs,
    in_shapes,
    searchable_clips,
    thumbnail_reader,
)
from lusdata.curation.duplicates.compare import align
from lusdata.curation.duplicates.propose import propose
from lusdata.curation.duplicates.search import find_duplicates
from lusdata.curation.duplicates.views import Shape
from lusdata.manifests.schemas import CLIPS, LINKS
from lusdata.preprocess.fingerprint import decode_fingerprint
from lusdata.workspace.cohort import linked_groups
from lusdata.workspace.runs import rows_of_clips, seen_patients, with_fingerprints
from lusdata.workspace.workspace import Workspace

_ALIKE_PLACES = 30
"""Where landmarks alone decide. A re-encoded copy's agree at 40 places or more, and strangers' seldom at 25."""


def lookalike_patients(workspace: Workspace, data: pd.DataFrame, patient_ids: Collection[str]) -> set[str]:
    """Those of these patients who have, or are linked to one who has, a copy of a clip in a run's record.

    Where the workspace has the run's clip too, their frames decide, and a steward's dismissal holds.
    """
    links, clips = workspace.read(LINKS), workspace.read(CLIPS, ["clip_id", "excluded"])
    groups = linked_groups(links)
    their_groups = {groups.get(patient_id, patient_id) for patient_id in patient_ids}
    with_linked = {*patient_ids, *(patient_id for patient_id, group in groups.items() if group in their_groups)}
    used = with_fingerprints(workspace, data).dropna(subset="fingerprint").drop_duplicates("clip_id")
    in_workspace = set(used.loc[rows_of_clips(used, clips.loc[~clips["excluded"], "clip_id"].tolist()), "clip_id"])
    pairs = list(_alike_by_landmarks(workspace, used, with_linked))
    found = {patient_id for patient_id, clip_id in pairs if clip_id not in in_workspace}
    if any(clip_id in in_workspace for _, clip_id in pairs):
        groups = linked_groups(pd.concat([links, find_duplicates(workspace)]))
        found |= seen_patients(workspace, data)
    found_groups = {groups.get(patient_id, patient_id) for patient_id in found}
    return {patient_id for patient_id in patient_ids if groups.get(patient_id, patient_id) in found_groups}


def _alike_by_landmarks(
    workspace: Workspace, used: pd.DataFrame, patient_ids: Collection[str]
) -> Iterator[tuple[str, str]]:
    """One of these patients, and the `used` clip that one of theirs looks like."""
    if used.empty:
        return
    read = thumbnail_reader(workspace)
    clips = list(searchable_clips(workspace, read, patient_ids))
    shapes = [shape for shape in Shape if shape is not Shape.PLAIN]
    views, n_here = [in_shapes(clip, shapes, read, frames=2) for clip in clips], len(clips)
    for clip_id, fingerprint in zip(used["clip_id"], used["fingerprint"], strict=True):
        if (landmarks := decode_fingerprint(fingerprint)) is not None:
            clips.append(SearchedClip(len(clips), clip_id, "", [], landmarks, None))
            views.append(clips[-1:])
    owners = (np.arange(len(clips)) >= n_here).astype(np.int64)
    plain = ((clips[one], clips[other]) for one, other in propose([clip.landmarks for clip in clips], owners))
    for here, there in chain(plain, distorted_pairs(views, owners)):
        if (alignment := align(here.landmarks, there.landmarks)) and alignment.places >= _ALIKE_PLACES:
            yield here.patient_id, there.clip_id
