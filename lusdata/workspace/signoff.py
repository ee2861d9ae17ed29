"""Sign-off: a data steward's record that they have looked at a clip's pixels and found no identifier."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd

from lusdata.advice import Command, Placeholder
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, SIGNOFFS
from lusdata.wording import listed
from lusdata.workspace.workspace import Workspace

MAX_STEWARD_CHARACTERS = 200
WRITE_PAGE = Command.AUDIT(html=Placeholder("FILE"))
_SHOWN = re.compile(rb' data-frames-sha256="([0-9a-f]{64})"')


@dataclass(frozen=True)
class SignOff:
    signed: tuple[str, ...]
    """The clips that this call signed."""
    unreviewed: tuple[str, ...]
    """The clips that still have no sign-off."""


def sign_off(page: StrPath, *, steward: str, clip_ids: Collection[str] = (), workspace: StrPath = ".") -> SignOff:
    """Record that `steward` found no identifier in the clips shown on `page`, which `lus audit --html` wrote.

    Only the frames that the page showed are signed: a clip that came or changed afterwards stays unreviewed.
    `clip_ids` narrows the sign-off to some of the page's clips.

    >>> audit = lusdata.audit_workspace(workspace="study", html="audit.html")
    >>> lusdata.sign_off("audit.html", steward="Data steward", workspace="study").unreviewed
    ()
    """
    steward = " ".join(steward.split())
    if not 0 < len(steward) <= MAX_STEWARD_CHARACTERS:
        raise LusError(f"Give the steward's name or role, in at most {MAX_STEWARD_CHARACTERS} characters.")
    opened = Workspace.open(workspace)
    shown = _shown_on(Path(page))
    with opened.change() as change:
        clips = opened.read(CLIPS)
        seen = clips.loc[clips["frames_sha256"].isin(shown) & ~clips["excluded"], ["clip_id", "frames_sha256"]]
        clip_ids = listed(clip_ids)
        if unseen := sorted(set(clip_ids) - set(seen["clip_id"])):
            raise LusError(f"{page} does not show {', '.join(unseen)} as it is now.", "Run {} again.", WRITE_PAGE)
        if seen.empty:
            raise LusError(f"{page} shows none of this workspace's clips as they are now.", "Run {}.", WRITE_PAGE)
        seen = seen[seen["clip_id"].isin(clip_ids)] if clip_ids else seen
        signature = {"steward": steward, "signed_on": date.today()}
        change.put(SIGNOFFS, ({"clip_id": c, "frames_sha256": sha256} | signature for c, sha256 in seen.to_numpy()))
        unreviewed = unreviewed_clips(clips, change.read(SIGNOFFS))
        change.commit(f"signed off the pixels of {len(seen)} clips")
    return SignOff(tuple(seen["clip_id"]), tuple(unreviewed))


def unreviewed_clips(clips: pd.DataFrame, signoffs: pd.DataFrame) -> list[str]:
    """The clips, excluded ones aside, whose present frames nobody has signed."""
    signed = set(zip(signoffs["clip_id"], signoffs["frames_sha256"], strict=True))
    present = clips.loc[~clips["excluded"], ["clip_id", "frames_sha256"]].to_numpy()
    return [clip_id for clip_id, sha256 in present if (clip_id, sha256) not in signed]


def _shown_on(page: Path) -> set[str]:
    """The `frames_sha256` of each clip whose picture is on the page."""
    try:
        with page.open("rb") as file:
            return {sha256.decode() for line in file for sha256 in _SHOWN.findall(line)}
    except OSError as error:
        raise LusError(f"Cannot read {page}: {error.strerror}.", "{} writes the page.", WRITE_PAGE) from error
