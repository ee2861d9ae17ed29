"""Running every check on a workspace, and gathering their findings into one audit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from lusdata.audit import exposure, frames, labels, patients, runs, steward
from lusdata.audit.findings import TOPICS, Audit, Finding, Level, NotChecked
from lusdata.audit.identifiers import Identifiers
from lusdata.audit.manifests import Snapshot, UnusableManifestError, check_references, take_snapshot
from lusdata.audit.page import check_page_path, write_page
from lusdata.curation.duplicates import find_duplicates
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, LINKS, ORIGINS, SUBJECTS
from lusdata.workspace.exports import exports_locked
from lusdata.workspace.workspace import Workspace


class Inspection(NamedTuple):
    """An audit, with what was read to make it, so that a page or a share need not read it again."""

    audit: Audit
    snapshot: Snapshot
    files: frames.FrameFiles
    duplicates: pd.DataFrame
    identifiers: Identifiers


def audit_workspace(*, workspace: StrPath = ".", html: StrPath | None = None) -> Audit:
    """Check whether the workspace can be trusted and shared. No manifest or frame is changed.

    A damaged manifest is a finding, and the checks that can do without it go on.

    Args:
        html: Also write the audit to this file, as one self-contained page with a picture of every clip.

    >>> audit = lusdata.audit_workspace(workspace="study")
    >>> audit.ok, audit.pixels_reviewed
    (True, False)
    """
    opened = Workspace.open(workspace)
    if html is None:
        return inspect(opened).audit
    check_page_path(Path(html), opened)
    with exports_locked(opened):
        inspection = inspect(opened)
        write_page(Path(html), *inspection)
    return inspection.audit


def inspect(workspace: Workspace, *, open_frames: bool = True) -> Inspection:
    """Run every check, on one version of the workspace. `open_frames` is as for `read_frame_files`."""
    return workspace.at_one_version(lambda: _inspect(workspace, take_snapshot(workspace), open_frames=open_frames))


def inspect_beside_saves(workspace: Workspace) -> Inspection:
    """As `inspect`, for use while people save their work: it never starts again, and never holds them up.

    Frames that change meanwhile look damaged.
    """
    return _inspect(workspace, workspace.at_one_version(lambda: take_snapshot(workspace)))


def audit_copy(copy: Workspace, original: Inspection, documents: Sequence[str]) -> Audit:
    """Audit a new copy whose frames were checked as they were written.

    It is searched for the original's identifiers, and so are its `documents`.
    """
    return _inspect(copy, take_snapshot(copy), open_frames=False, original=original, documents=documents).audit


def _inspect(
    workspace: Workspace,
    taken: tuple[Snapshot, list[Finding]],
    *,
    open_frames: bool = True,
    original: Inspection | None = None,
    documents: Sequence[str] = (),
) -> Inspection:
    snapshot, schema_findings = taken
    not_checked = [] if original else _unknown_identifiers(snapshot)
    identifiers = original.identifiers if original else Identifiers(snapshot)
    files = frames.read_frame_files(snapshot, open_frames=open_frames)
    duplicates = LINKS.rows()
    try:
        # In the same clips, a second search would find the same.
        is_whole_copy = original is not None and _clips_in_use(snapshot) == _clips_in_use(original.snapshot)
        duplicates = original.duplicates if original and is_whole_copy else find_duplicates(snapshot)
    except UnusableManifestError as error:
        not_checked.append(NotChecked("leaks", f"No search for duplicates: {error}."))

    # Each check is a generator, so it runs, and may fail, only in the loop below.
    checks = (
        ("manifests", iter(schema_findings)),
        ("manifests", check_references(snapshot)),
        ("frames", frames.check_frame_files(snapshot, files)),
        ("content", frames.check_content(snapshot)),
        ("leaks", patients.check_leaks(snapshot, duplicates)),
        ("leaks", patients.check_splits_filled(snapshot)),
        ("identities", patients.check_identities(snapshot)),
        ("labels", labels.check_labels(snapshot)),
        ("inputs", steward.check_inputs(snapshot)),
        ("licences", steward.check_licences(snapshot)),
        ("identifiers", exposure.check_exposure(snapshot, files, identifiers, documents)),
        ("identifiers", exposure.check_safeguards(snapshot)),
        ("pixels", steward.check_signoffs(snapshot, files)),
        ("runs", runs.check_history(snapshot)),
        ("runs", runs.check_runs(snapshot)),
    )
    findings: list[Finding] = []
    for topic, check in checks:
        try:
            for found in check:
                advice = found.advice if workspace.has_private else found.advice.for_shared_copy()
                items = tuple(map(identifiers.withhold, found.items))
                findings.append(replace(found, topic=topic, advice=advice, items=items, private_items=found.items))
        except UnusableManifestError as error:
            not_checked.append(NotChecked(topic, f"{error}."))
        except (LusError, ValueError, TypeError, LookupError):
            # pandas and numpy raise these on meaningless values. Unless an error was found already, it is our fault.
            if all(finding.level is not Level.ERROR for finding in findings):
                raise
            not_checked.append(NotChecked(topic, "The errors found elsewhere stopped this check."))

    findings.sort(key=lambda finding: (finding.level is not Level.ERROR, list(TOPICS).index(finding.topic)))
    reviewed = bool(files.verified_clips) and CLIPS in snapshot.tables and not steward.unreviewed(snapshot, files)
    audit = Audit(tuple(findings), tuple(dict.fromkeys(not_checked)), reviewed)
    return Inspection(audit, snapshot, files, duplicates, identifiers)


def _clips_in_use(snapshot: Snapshot) -> set[str]:
    clips = snapshot.read(CLIPS, ["clip_id", "excluded"])
    return set(clips.loc[~clips["excluded"], "clip_id"])


def _unknown_identifiers(snapshot: Snapshot) -> list[NotChecked]:
    """Why the search for identifiers cannot be complete, if it cannot."""
    if not snapshot.has_private:
        return [
            NotChecked("identifiers", "Without private/, the names, ids, dates and paths to search for are unknown."),
            NotChecked("identities", "Without private/, the links cannot be compared with the headers."),
        ]
    clips, subjects = snapshot.read_or_empty(CLIPS), snapshot.read_or_empty(SUBJECTS)
    if missing := (~clips["clip_id"].isin(subjects["clip_id"])).sum():
        return [NotChecked("identifiers", f"{SUBJECTS.path} does not give the identifiers of {missing:,} clips.")]
    if len(clips) and snapshot.read_or_empty(ORIGINS).empty:
        return [NotChecked("identifiers", f"{ORIGINS.path} does not give the source files' paths.")]
    return []
