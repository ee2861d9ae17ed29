"""Checks of what the frames show: nothing, or the same over and over."""

from collections.abc import Iterator

from lusdata.audit.findings import Finding, warnings
from lusdata.audit.manifests import Snapshot
from lusdata.manifests.schemas import CLIPS, FRAMES

FROZEN_FRAMES = 10
"""A video made for a higher frame rate repeats each picture a few times; a frozen screen goes on repeating it."""


def check_content(snapshot: Snapshot) -> Iterator[Finding]:
    clips = snapshot.read(CLIPS)
    frames = snapshot.read(FRAMES).merge(clips.loc[~clips["excluded"], ["clip_id", "n_frames"]])
    frames = frames.sort_values(list(FRAMES.key))
    blank = frames[frames["blank"]].groupby(["clip_id", "n_frames"]).size().reset_index()
    yield from warnings(
        "blank_frames",
        (f"{clip_id}: {count} of {n_frames} frames" for clip_id, n_frames, count in blank.to_numpy()),
        "Clips with blank frames",
        "A few are normal at the start of a recording. Drop a clip that shows nothing with `lus clips exclude`.",
    )
    stretch = (frames["sha256"] != frames["sha256"].shift()).cumsum()
    lengths = frames.assign(stretch=stretch)[~frames["blank"]].groupby(["clip_id", "n_frames", "stretch"]).size()
    longest = lengths.groupby(["clip_id", "n_frames"]).max().reset_index()
    yield from warnings(
        "frozen_frames",
        (
            f"{clip_id}: {length} of {n_frames} frames"
            for clip_id, n_frames, length in longest.to_numpy()
            if length >= FROZEN_FRAMES or length == n_frames > 1
        ),
        "Clips that freeze on one picture",
        "Label one frame of a frozen stretch at most. Drop a clip that is of no use with `lus clips exclude`.",
    )
