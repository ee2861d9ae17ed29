"""The whole of `lus audit`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from lusdata.audit import cohort, content, exposure, frames, identities, labels, leaks, runs
from lusdata.audit.findings import TOPICS, Audit, Finding, Level, NotChecked
from lusdata.audit.identifiers import Identifiers
from lusdata.audit.manifests import Snapshot, UnusableManifestError, check_references, take_snapshot
from lusdata.audit.page import check_page_path, write_page
from lusdata.curation.duplicates import find_duplicates
from lusdata.disk import StrPath
from lusdata.errors import LusError
from lusdata.manifests.schemas import CLIPS, LINKS, ORIGINS, SUBJECTS
from lusdata.workspace.workspace import Workspace

# What pandas and numpy raise on values that have the right type and no meaning.
_SENSELESS = (LusError, ValueError, TypeError, LookupError)


def audit_workspace(*, workspace: StrPath = ".", html: StrPath | None = None) -> Audit:
    """Check whether the workspace can be trusted and shared. No manifest or frame is changed.

    A damaged manifest is a finding, and the checks that can do without it go on.

    Args:
        html: Also write the audit to this file, as one self-contained page with a picture of every clip.
    """
    opened = Workspace.open(workspace)
    if html is not None:
        check_page_path(Path(html), opened)
    inspection = inspect(opened)
    if html is not None:
        write_page(
            Path(html),
            inspection.audit,
            inspection.snapshot,
            inspection.files,
            inspection.duplicates,
            inspection.identifiers,
        )
    return inspection.audit


@dataclass(frozen=True)
class Inspection:
    """An audit, and what it read."""

    audit: Audit
    snapshot: Snapshot
    files: frames.FrameFiles
    duplicates: pd.DataFrame
    identifiers: Identifiers


def inspect(workspace: Workspace, *, identifiers: Identifiers | None = None, also: Sequence[str] = ()) -> Inspection:
    """A copy is searched for its original's `identifiers`; `also` names more of its files to search."""
    snapshot, findings = take_snapshot(workspace)
    findings = [replace(finding, topic="manifests") for finding in findings]
    not_checked = [] if identifiers else _unknown_identifiers(snapshot)
    identifiers = identifiers or Identifiers(snapshot)

    def run(topic: str, check: Iterable[Finding]) -> None:
        try:
            for finding in check:
                findings.append(replace(finding, topic=topic))
        except UnusableManifestError as error:
            not_checked.append(NotChecked(topic, f"{error}."))
        except _SENSELESS:
            # A manifest that is already known to be wrong explains this; anything else is a fault of ours.
            if all(finding.level is not Level.ERROR for finding in findings):
                raise
            not_checked.append(NotChecked(topic, "The errors found elsewhere stopped this check."))

    files = frames.read_frame_files(snapshot)
    duplicates = LINKS.rows()
    try:
        duplicates = find_duplicates(snapshot)
    except UnusableManifestError as error:
        not_checked.append(NotChecked("leaks", f"No search for duplicates: {error}."))
    run("manifests", check_references(snapshot))
    run("frames", frames.check_frame_files(snapshot, files))
    run("content", content.check_content(snapshot))
    run("leaks", leaks.check_leaks(snapshot, duplicates))
    run("leaks", leaks.check_splits_filled(snapshot))
    run("identities", identities.check_identities(snapshot))
    run("labels", labels.check_labels(snapshot))
    run("inputs", cohort.check_inputs(snapshot))
    run("licences", cohort.check_licences(snapshot))
    run("identifiers", exposure.check_exposure(snapshot, files, identifiers, also))
    run("identifiers", exposure.check_safeguards(snapshot))
    run("pixels", cohort.check_signoffs(snapshot, files))
    run("runs", runs.check_history(snapshot))
    run("runs", runs.check_runs(snapshot))

    findings.sort(key=lambda finding: (finding.level is not Level.ERROR, list(TOPICS).index(finding.topic)))
    audit = Audit(
        tuple(
            replace(
                one,
                advice=workspace.advice(one.advice),
                items=tuple(map(identifiers.withhold, one.items)),
                private_items=one.items,
            )
            for one in findings
        ),
        tuple(dict.fromkeys(not_checked)),
        pixels_reviewed=bool(files.verified_clips)
        and CLIPS in snapshot.tables
        and not cohort.unreviewed(snapshot, files),
    )
    return Inspection(audit, snapshot, files, duplicates, identifiers)


def _unknown_identifiers(snapshot: Snapshot) -> list[NotChecked]:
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
