"""Sign-off: a data steward's record that they have looked at a clip's pixels and found no identifier.

Pixels leave a workspace only once they have one.
"""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lusdata.advice import Command, Placeholder
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, HOSPITAL, PUBLIC_SOURCES, SIGNOFFS
from lusdata.wording import count, listed
from lusdata.workspace.licences import terms_of
from lusdata.workspace.workspace import Change, Workspace

MAX_STEWARD_CHARACTERS = 200
WRITE_PAGE = Command.AUDIT(html=Placeholder("FILE"))
SIGN_PAGE = Command.SIGNOFF(Placeholder("FILE"), steward=Placeholder("NAME"))

SIMULATED = "simulated"
"""The demo's source, and the maker that the simulator's scanners name."""
_NOT_DICOM = ("video", "image", "volume")
_MOST_NAMED = 5
_FRAMES_COLUMNS = ("clip_id", "frames_sha256", "excluded")
_CLIP_ON_PAGE = re.compile(rb'<figure data-clip="(\w+)" data-frames-sha256="([0-9a-f]{64})" data-review="(\w+)"')


class ReviewState(StrEnum):
    """Where a clip stood when an audit page was written."""

    SIGNED = auto()
    UNREVIEWED = auto()
    ADDED = auto()
    """Unreviewed, and missing from the page that this one replaced, which someone may still be looking through."""


class ShownClip(NamedTuple):
    frames_sha256: str
    review: ReviewState


@dataclass(frozen=True)
class SignOff:
    signed: tuple[str, ...]
    """The clips that this call signed."""
    unreviewed: tuple[str, ...]
    """The clips that still have no sign-off."""
    need_code: tuple[str, ...] = ()
    """Those of them that came onto the page when it was written again, and so are signed only with its code."""


def sign_off(
    page: StrPath, *, steward: str, clip_ids: Collection[str] = (), code: str | None = None, workspace: StrPath = "."
) -> SignOff:
    """Record that `steward` found no identifier in the clips shown on `page`, which `lus audit --html` wrote.

    It signs those that the page calls unreviewed, or if there are none, all of them. Only the frames that the page
    showed are signed: a clip that came or changed afterwards stays unreviewed.

    Args:
        clip_ids: Sign these of the page's clips instead.
        code: The one that the page shows in your browser. It proves that the file has not been written again since.

    >>> audit = lusdata.audit_workspace(workspace="study", html="audit.html")
    >>> lusdata.sign_off("audit.html", steward="Data steward", workspace="study").unreviewed
    ()
    """
    steward, opened = checked_person(steward), Workspace.open(workspace)
    shown = shown_on(Path(page))
    if code is not None and shown and code.strip().lower() != page_code(shown):
        problem = f"{code} is not the code of {page}, which may have been written again since you opened it."
        raise LusError(problem, "Load it again, look at its unreviewed clips, and give the code that it shows.")
    with opened.change() as change:
        present = _present_frames(change)
        shown = {clip_id: clip for clip_id, clip in shown.items() if present.get(clip_id) == clip.frames_sha256}
        if unseen := sorted(set(chosen := listed(clip_ids)) - shown.keys()):
            raise LusError(f"{page} does not show {', '.join(unseen)} as it is now.", "Run {} again.", WRITE_PAGE)
        if not shown:
            raise LusError(f"{page} shows none of this workspace's clips as they are now.", "Run {}.", WRITE_PAGE)
        added = {c for c, clip in shown.items() if clip.review is ReviewState.ADDED and not chosen and code is None}
        chosen = chosen or [c for c, clip in shown.items() if clip.review is not ReviewState.SIGNED] or list(shown)
        result = _sign(change, steward, {clip_id: present[clip_id] for clip_id in chosen if clip_id not in added})
    return replace(result, need_code=tuple(clip_id for clip_id in result.unreviewed if clip_id in added))


def sign_clips(seen: Mapping[str, str], *, steward: str, workspace: StrPath = ".") -> SignOff:
    """Record that `steward` found no identifier in these clips. `seen` gives the `frames_sha256` that they saw of each.

    If any of the clips has changed since, none is signed.

    >>> clip = lusdata.clip_overview(min(Path("study/frames").glob("C*")).name, workspace="study")
    >>> result = lusdata.sign_clips({clip.clip_id: clip.frames_sha256}, steward="Data steward", workspace="study")
    >>> result.signed == (clip.clip_id,)
    True
    """
    steward = checked_person(steward)
    with Workspace.open(workspace).change() as change:
        if changed := sorted(clip_id for clip_id, _ in seen.items() - _present_frames(change).items()):
            raise LusError(f"{_name_some(changed)} changed or went after you looked.", "Look again, then sign.")
        return _sign(change, steward, seen)


def unreviewed_clips(clips: pd.DataFrame, signoffs: pd.DataFrame) -> list[str]:
    """The clips, excluded ones aside, whose present frames nobody has signed."""
    signed = set(zip(signoffs["clip_id"].tolist(), signoffs["frames_sha256"].tolist(), strict=True))
    present = clips.loc[~clips["excluded"], ["clip_id", "frames_sha256"]].to_numpy()
    return [clip_id for clip_id, sha256 in present if (clip_id, sha256) not in signed]


def withdraw_signoff(clip_id: str, *, steward: str, workspace: StrPath = ".") -> None:
    """Take back one steward's sign-off of a clip's present frames."""
    with Workspace.open(workspace).change() as change:
        drop_signoffs(change, clip_id, _present_frames(change).get(clip_id, ""), steward=checked_person(steward))
        change.commit("withdrew a sign-off")


def drop_signoffs(change: Change, clip_id: str, frames_sha256: str, *, steward: str | None = None) -> None:
    """Remove the sign-offs of these frames: those of one `steward`, or by default everyone's."""
    rows = change.read(SIGNOFFS)
    dropped = (rows["clip_id"] == clip_id) & (rows["frames_sha256"] == frames_sha256)
    change.write(SIGNOFFS, rows[~(dropped if steward is None else dropped & (rows["steward"] == steward))])


def needs_signoff(clips: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows of `clips` may leave only once they are signed: all but the published and the simulated."""
    open_licences = [licence for licence in clips["licence"].dropna().unique() if terms_of(licence).is_public]
    # A hospital that means to publish its own scans gives them a licence too, and a second hospital has a source.
    downloaded = clips["source"].ne(HOSPITAL) & clips["encoding"].isin(_NOT_DICOM)
    published = clips["source"].isin(PUBLIC_SOURCES) | (downloaded & clips["licence"].isin(open_licences))
    return ~(published | is_simulated(clips))


def is_simulated(clips: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows of `clips` are simulated. It goes by `source` and `scanner`, which a shared copy has too."""
    return clips["source"].eq(SIMULATED) | clips["scanner"].str.lower().str.startswith(f"{SIMULATED} ", na=False)


def withheld_clips(workspace: Workspace) -> list[str]:
    """The unreviewed clips whose pixels may not leave."""
    clips = workspace.read(CLIPS, ["clip_id", "frames_sha256", "excluded", "source", "licence", "scanner", "encoding"])
    return unreviewed_clips(clips[needs_signoff(clips)], workspace.read(SIGNOFFS))


def require_signed(workspace: Workspace, clip_ids: Iterable[str]) -> None:
    """Call this before the pixels of these clips are written outside the workspace."""
    if withheld := sorted(set(withheld_clips(workspace)).intersection(clip_ids)):
        raise LusError(
            "Pixels leave the workspace only once they are signed off, "
            f"and those of {_name_some(withheld)} are unreviewed.",
            "Watch and sign them in {}. Or run {}, look at the clips on that page, then run {}.",
            *(Command.REVIEW, WRITE_PAGE, SIGN_PAGE),
        )


def shown_on(page: Path) -> dict[str, ShownClip]:
    """By id, the clips that can be signed from an audit page."""
    try:
        with page.open("rb") as file:
            found = [[part.decode() for part in match] for line in file for match in _CLIP_ON_PAGE.findall(line)]
    except OSError as error:
        raise LusError(f"Cannot read {page}: {error.strerror}.", "{} writes the page.", WRITE_PAGE) from error
    return {c: ShownClip(sha256, ReviewState(review)) for c, sha256, review in found if review in tuple(ReviewState)}


def page_code(shown: Mapping[str, ShownClip]) -> str:
    """Eight characters that differ between pages with other clips or frames."""
    pairs = sorted((clip_id, clip.frames_sha256) for clip_id, clip in shown.items())
    return hashlib.sha256(repr(pairs).encode()).hexdigest()[:8]


def _sign(change: Change, steward: str, seen: Mapping[str, str]) -> SignOff:
    """Store the sign-offs. A steward who signs the same frames twice keeps their first date."""
    earlier, signature = change.read(SIGNOFFS), {"steward": steward, "signed_on": date.today()}
    signed = SIGNOFFS.rows({"clip_id": c, "frames_sha256": sha256} | signature for c, sha256 in seen.items())
    signoffs = pd.concat([earlier, signed]).drop_duplicates(list(SIGNOFFS.key))
    change.write(SIGNOFFS, signoffs)
    change.commit(f"signed off the pixels of {count(len(signoffs) - len(earlier), 'clip')}")
    return SignOff(
        tuple(sorted(seen)), tuple(unreviewed_clips(change.workspace.read(CLIPS, _FRAMES_COLUMNS), signoffs))
    )


def _present_frames(change: Change) -> dict[str, str]:
    clips = change.workspace.read(CLIPS, _FRAMES_COLUMNS)
    return dict(clips.loc[~clips["excluded"], ["clip_id", "frames_sha256"]].to_numpy().tolist())


def checked_person(name: str) -> str:
    """The name of whoever signs or labels, as it is stored."""
    if not 0 < len(name := " ".join(name.split())) <= MAX_STEWARD_CHARACTERS:
        raise LusError(f"Give your name or role, in at most {MAX_STEWARD_CHARACTERS} characters.")
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise LusError(f"{name!r} has a control character in it.", "Type the name again.")
    return name


def _name_some(clip_ids: list[str]) -> str:
    more = ", ..." if len(clip_ids) > _MOST_NAMED else ""
    return f"{count(len(clip_ids), 'clip')} ({', '.join(clip_ids[:_MOST_NAMED])}{more})"
