"""Checks of what did not get in, and of what limits handing the rest on."""

from collections.abc import Iterator

from lusdata.audit.findings import Finding, warnings
from lusdata.audit.frames import FrameFiles
from lusdata.audit.manifests import Snapshot
from lusdata.manifests.schemas import CLIPS, FILES, SIGNOFFS
from lusdata.workspace.licences import clips_by_terms
from lusdata.workspace.signoff import unreviewed_clips


def check_inputs(snapshot: Snapshot) -> Iterator[Finding]:
    files = snapshot.read(FILES)
    described = files["file_id"] + ": " + files["reason"].fillna("no reason recorded")
    yield from warnings(
        "held_file",
        described[files["status"] == "held"],
        "Files held back because they could not be cleared of text",
        "See them with `lus clips held`, and let one in with `lus clips release`.",
        stays_behind=True,
    )
    yield from warnings(
        "failed_file",
        described[files["status"] == "failed"],
        "Files that could not be ingested",
        "`lus ingest PATH` names them. Export them from the scanner again.",
        stays_behind=True,
    )


def check_licences(snapshot: Snapshot) -> Iterator[Finding]:
    groups = clips_by_terms(snapshot.read(CLIPS))
    yield from warnings(
        "licence_forbids",
        (f"{terms.name}: {terms.refusal} (clips: {len(ids):,})" for terms, ids in groups.items() if terms.refusal),
        "Licences that forbid sharing",
        "Do not pass these frames on. `lus share` leaves them out.",
    )
    yield from warnings(
        "licence_conditions",
        (
            f"{terms.name}: {'; '.join(terms.conditions)} (clips: {len(ids):,})"
            for terms, ids in groups.items()
            if terms.conditions
        ),
        "Licences that set conditions on sharing",
        "Keep to them. `lus share` states them in its data sheet.",
    )


def unreviewed(snapshot: Snapshot, files: FrameFiles) -> list[str]:
    """Clips with no sign-off, or whose files are not those that were signed."""
    signoffs = snapshot.read_or_empty(SIGNOFFS)
    return unreviewed_clips(snapshot.read_or_empty(CLIPS), signoffs[signoffs["clip_id"].isin(files.verified_clips)])


def check_signoffs(snapshot: Snapshot, files: FrameFiles) -> Iterator[Finding]:
    signed = set(snapshot.read(SIGNOFFS).merge(snapshot.read(CLIPS, ["clip_id"]))["clip_id"])
    yield from warnings(
        "pixels_unreviewed",
        (f"{clip}: changed since it was signed" if clip in signed else clip for clip in unreviewed(snapshot, files)),
        "Clips whose pixels are unreviewed",
        "Automatic removal can miss text. Look at every clip on the page that `lus audit --html FILE` writes, erase "
        "what is left with `lus clips mask CLIP --mask X0,Y0,X1,Y1`, then run `lus signoff FILE --steward NAME`.",
    )
