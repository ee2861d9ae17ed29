"""Checks that nothing from private/ has turned up outside it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import cache
from pathlib import Path

from lusdata.audit.findings import Finding, errors, warnings
from lusdata.audit.frames import FrameFiles, walk
from lusdata.audit.identifiers import Identifier, Identifiers, Kind
from lusdata.audit.manifests import RESTORE, Snapshot
from lusdata.audit.texts import UNREADABLE, texts_in
from lusdata.audit.words import tokens_of
from lusdata.errors import LusError
from lusdata.manifests.frames import FRAME_STEM
from lusdata.manifests.predictions import MARKER
from lusdata.manifests.schemas import (
    ANNOTATIONS,
    CLIPS,
    GUESSES,
    OLDEST_AGE,
    PUBLIC,
    RATINGS,
    REVIEWS,
    SIGNOFFS,
    SUBJECTS,
)
from lusdata.workspace import history
from lusdata.workspace.journal import FOLDERS

MIN_DIGITS_AMONG_COUNTS = 8
"""Runs and the log are full of steps, seeds and totals, so a bare number there must be this long to count."""

_TEAM = ((REVIEWS, "labeller"), (ANNOTATIONS, "labeller"), (RATINGS, "labeller"), (SIGNOFFS, "steward"))
_MODELS = ((ANNOTATIONS, "guessed_by"), (GUESSES, "model"))
_PLACES = ((CLIPS, "source"), (CLIPS, "scanner"))


def check_exposure(
    snapshot: Snapshot, files: FrameFiles, identifiers: Identifiers, also: Sequence[str]
) -> Iterator[Finding]:
    """`also` names more files to search, from the workspace."""
    copied = {manifest.path for manifest in PUBLIC}.union(also, files.plain.keys() - set(files.strays))
    team, places = (
        {
            token
            for manifest, column in columns
            for value in set(snapshot.read_or_empty(manifest)[column].dropna())
            for token in tokens_of(value)
        }
        for columns in (_TEAM + _MODELS, _TEAM + _MODELS + _PLACES)
    )
    chosen_words = {Kind.NAME_PART: team, Kind.STAFF_OR_PLACE: places}
    shared, local, namesakes, unread = set[str](), set[str](), set[str](), list[str]()
    for path, where, found in _search(snapshot, files, identifiers, also, unread):
        for identifier in found:
            chosen = chosen_words.get(identifier.kind, set()).issuperset(identifier.tokens)
            # The whole name is the error: its parts add nothing.
            if identifier.kind is not Kind.NAME_PART or all(other.kind is not Kind.NAME for other in found):
                item = ": ".join(filter(None, (path, where, identifier.kind)))
                (namesakes if chosen else shared if path in copied else local).add(item)
    yield from errors(
        "identifier",
        sorted(shared),
        "Identifiers in the manifests or frames",
        f"Import the labels, or ingest the files, again without them. If the file was edited: {RESTORE}",
    )
    yield from errors(
        "identifier",
        sorted(local),
        "Identifiers in other files outside private/",
        "Delete or rename these files, or move them into private/.",
        stays_behind=True,
    )
    yield from warnings(
        "namesake",
        sorted(namesakes),
        "Names of labellers, stewards, sources or scanners that are in the headers too",
        "This is usually a namesake, or the operator who also labels. If it is a patient, replace it before sharing.",
    )
    yield from warnings(
        "unsearched_file",
        unread,
        "Files that could not be searched for identifiers",
        "They are damaged or cannot be opened. Restore or delete them.",
        stays_behind=True,
    )
    dated = snapshot.read(CLIPS).merge(snapshot.read(SUBJECTS, ["clip_id", "study_date"])).dropna(subset="study_date")
    unshifted = dated.loc[dated["shifted_date"] == dated["study_date"], "clip_id"]
    yield from errors("true_date", unshifted, "Clips that carry their true study date", RESTORE)


def check_safeguards(snapshot: Snapshot) -> Iterator[Finding]:
    """What can be told without knowing any identifier."""
    is_open = snapshot.private.is_dir() and snapshot.private.stat().st_mode & 0o077
    yield from warnings(
        "private_open",
        ["private/"] if is_open else [],
        "Folder of identifiers that other users can open",
        "Run `chmod 700 private` in the workspace.",
        stays_behind=True,
    )
    if not snapshot.has_private:
        yield from warnings(
            "private_left",
            (f"{folder.relative_to(snapshot.root)}/" for folder in _predictions_private(snapshot.root)),
            "Folders of predictions that name patients, in a copy without private/",
            "They hold real ids and paths. If this copy is meant to name no one, delete them and tell the sender.",
            stays_behind=True,
        )
    known = {manifest.path for manifest in PUBLIC}
    tables = (f"data_manifests/{path.name}" for path in sorted(snapshot.root.glob("data_manifests/*.parquet")))
    yield from warnings(
        "stray_table",
        (path for path in tables if path not in known),
        "Tables in data_manifests/ that are not manifests",
        "Move them elsewhere; into private/ if they came from there.",
        stays_behind=True,
    )
    clips = snapshot.read(CLIPS)
    old = clips.loc[(clips["age_years"] > OLDEST_AGE).fillna(False), "clip_id"]
    yield from errors("age_over_89", old, f"Clips that give an age over {OLDEST_AGE}", RESTORE)


def _predictions_private(root: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name not in FOLDERS)
        if MARKER in files and os.access(Path(folder, "private"), os.R_OK):
            yield Path(folder, "private")


def _search(
    snapshot: Snapshot, files: FrameFiles, identifiers: Identifiers, also: Sequence[str], unread: list[str]
) -> Iterator[tuple[str, str, set[Identifier]]]:
    """Each place that holds identifiers. Files that cannot be read are added to `unread`."""
    find, since = cache(identifiers.find), _first_day(snapshot)
    # A frame that passed its checks holds nothing but pixels.
    suspect = {*files.strays, *files.faults["frame_changed"], *files.faults["frame_format"]}
    paths = {path: plain and path in suspect for path, plain in files.plain.items()} | dict.fromkeys(also, True)
    for folder in sorted(FOLDERS - {"frames", "private"}):
        paths |= dict(walk(snapshot.root, folder))
    for path, to_read in paths.items():
        record = path.startswith(("runs/", "history/")) or path in also
        if found := {one for one in find(FRAME_STEM.sub("", path)) if not (record and _by_chance(one, since))}:
            yield path, "its name", found
        try:
            for where, text in texts_in(snapshot.root / path) if to_read else ():
                found = find(text) if where else identifiers.find(FRAME_STEM.sub("", text))
                if found := {one for one in found if not (record and _by_chance(one, since))}:
                    yield path, where, found
        except UNREADABLE:
            if not path.startswith("frames/") and all(path != manifest.path for manifest in PUBLIC):
                unread.append(path)


def _by_chance(identifier: Identifier, since: date) -> bool:
    """Our own records hold counts, and the days on which work was done, when someone may also have been scanned."""
    if identifier.day:
        return identifier.day >= since
    return not any(map(str.isalpha, "".join(identifier.tokens))) and len(identifier.digits) < MIN_DIGITS_AMONG_COUNTS


def _first_day(snapshot: Snapshot) -> date:
    """In the most westerly time zone."""
    first = date.today()
    with suppress(LusError, OSError, ValueError, IndexError):
        first = date.fromisoformat(history.read_log(snapshot.root)[0].time[:10])
    return first - timedelta(days=1)
