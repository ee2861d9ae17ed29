"""From a worker's receipt to rows of the manifests. Only what is named here leaves the header."""

from dataclasses import asdict

from lusdata.identity.names import is_placeholder, words
from lusdata.identity.visits import find_zone
from lusdata.ingestion.provenance import DEFAULT_SOURCE, Provenance
from lusdata.ingestion.receipts import StagedFrames, Written
from lusdata.manifests.frames import clip_id_of, frame_id_of, frame_path, frames_sha256, maximum_path
from lusdata.manifests.schemas import FINGERPRINTS, FRAMES, OLDEST_AGE
from lusdata.manifests.table import Record
from lusdata.sources.clip import Header, Subject
from lusdata.workspace.workspace import Change

_MAX_SCANNER_NAME = 64


def subject_row(source_sha256: str, subject: Subject, provenance: Provenance) -> Record:
    """The private row, still without its pseudonym."""
    if not is_placeholder(subject.patient_id):
        real_id, identity = subject.patient_id, "header"
    elif provenance.patient:
        real_id, identity = provenance.patient, provenance.identity
    else:
        real_id, identity = "", "study" if subject.study_uid else "file"
    return asdict(subject) | {
        "clip_id": clip_id_of(source_sha256),
        "source": provenance.source or DEFAULT_SOURCE,
        "identity": identity,
        "real_id": real_id,
        "visit_name": provenance.visit or ("" if subject.study_uid else provenance.guessed_visit),
        "case": provenance.case,
    }


def clip_row(source_sha256: str, header: Header, subject: Subject, written: Written, provenance: Provenance) -> Record:
    """The public row, still without its patient and visit."""
    return {
        "clip_id": clip_id_of(source_sha256),
        "source": provenance.source or DEFAULT_SOURCE,
        "source_sha256": source_sha256,
        "declared_frames": header.declared_frames,
        "source_width": header.width,
        "source_height": header.height,
        "site": site_of(subject, provenance),
        "age_years": None if subject.age_years is None else min(int(subject.age_years), OLDEST_AGE),
        "scanner": _scanner(header, subject),
        "probe": provenance.probe or header.probe,
        "mode": header.mode.value,
        "encoding": header.encoding,
        "frame_rate_hz": header.frame_rate_hz,
        "mm_per_pixel": header.mm_per_pixel and header.mm_per_pixel / written.placement.scale,
        "diagnosis": provenance.diagnosis,
        "licence": provenance.licence,
        "excluded": False,
        "area_xyxy": written.area,
        "masks_xyxy": written.masks,
        **asdict(written.placement),
        **frame_columns(written.frames),
    }


def site_of(subject: Subject, provenance: Provenance) -> str | None:
    return provenance.site or find_zone(subject.descriptions) or provenance.guessed_site


def frame_columns(frames: StagedFrames) -> Record:
    """The columns of `clips` that follow from its frames."""
    return {"n_frames": len(frames.hashes), "frames_sha256": frames_sha256(frames.hashes)}


def install_frames(change: Change, staged: dict[str, tuple[str, StagedFrames]]) -> None:
    """Put each clip's frames, from the folder where they were staged, in the place of any that it has."""
    change.put(
        FRAMES,
        (
            {"frame_id": frame_id_of(clip_id, index), "clip_id": clip_id, "frame_index": index}
            | {"path": frame_path(clip_id, index), "sha256": sha256, "blank": blank}
            for clip_id, (_, frames) in staged.items()
            for index, (sha256, blank) in enumerate(zip(frames.hashes, frames.blank, strict=True))
        ),
    )
    earlier = {row["clip_id"]: row for row in FINGERPRINTS.records(change.read(FINGERPRINTS))}
    change.put(
        FINGERPRINTS,
        (earlier.get(c, {"clip_id": c}) | {"fingerprint": frames.fingerprint} for c, (_, frames) in staged.items()),
    )
    for clip_id, (folder, frames) in staged.items():
        change.move(f"{folder}/frames", f"frames/{clip_id}")
        change.move(f"{folder}/maximum.png", maximum_path(frames_sha256(frames.hashes)))


def _scanner(header: Header, subject: Subject) -> str | None:
    """These two fields are free text, so one that repeats an identifier is dropped."""
    personal = {word for word in words(f"{subject.name} {subject.patient_id}") if len(word) > 2}
    whole = [" ".join(found) for text in (subject.institution, *subject.other_identifiers) if (found := words(text))]
    kept = [
        " ".join(text.split())
        for text in (header.manufacturer, header.model)
        if text.isprintable()
        and personal.isdisjoint(words(text))
        and not any(f" {identifier} " in f" {' '.join(words(text))} " for identifier in whole if len(identifier) > 3)
    ]
    return " ".join(filter(None, kept))[:_MAX_SCANNER_NAME] or None
