"""The rows that a clip gets: its private one in `subjects`, and its public ones in `clips` and `frames`."""

from collections.abc import Mapping
from dataclasses import asdict

from lusdata.identity.names import is_placeholder, words
from lusdata.identity.pseudonyms import ClipSubject
from lusdata.identity.visit_names import find_phase
from lusdata.identity.zones import find_zone
from lusdata.ingestion.request import FileProvenance
from lusdata.ingestion.tasks import (
    PreparedClip,
    StagedFrames,
)
from lusdata.manifests.frames import clip_id_of, frame_id_of, frame_path, frames_sha256, overview_path
from lusdata.manifests.schemas import (
    FINGERPRINTS,
    FRAMES,
    HOSPITAL,
    OLDEST_AGE,
    Identity,
)
from lusdata.manifests.table import Record
from lusdata.sources.clip import Header, Subject
from lusdata.workspace.workspace import Change

_MAX_SCANNER_NAME = 64


def phase_unless_a_name(phase: str | None, patient_name: str) -> str | None:
    """A folder called `Post` may be the patient's."""
    return None if phase and phase in words(patient_name) else phase


def subject_of(source_sha256: str, header: Subject, provenance: FileProvenance) -> ClipSubject:
    """The private row, still without its pseudonym."""
    from_header = not is_placeholder(header.patient_id)
    zone = provenance.site or find_zone(header.descriptions) or provenance.guessed_site
    phase = find_phase(header.descriptions) or provenance.guessed_phase
    subject = ClipSubject(
        clip_id=clip_id_of(source_sha256),
        source=provenance.source or HOSPITAL,
        identity=Identity.HEADER if from_header else provenance.identity,
        real_id=header.patient_id if from_header else provenance.patient,
        issuer=header.issuer,
        name=header.name,
        birth_date=header.birth_date,
        sex=header.sex,
        institution=header.institution,
        study_uid=header.study_uid,
        study_date=header.study_date,
        study_time_s=header.study_time_s,
        scan_time_s=header.scan_time_s,
        visit_name=provenance.visit or ("" if header.study_uid else provenance.guessed_visit),
        case=provenance.case,
        other_identifiers=list(header.other_identifiers),
        site=zone or find_zone(header.study_descriptions),
        phase=phase_unless_a_name(phase or find_phase(header.study_descriptions), header.name),
    )
    return subject if subject.real_id else subject.unidentified()


def clip_row(
    subject: ClipSubject, header: Header, person: Subject, prepared: PreparedClip, provenance: FileProvenance
) -> Record:
    """The public row, still without its visit and frames. Only what is named here leaves the header."""
    return {
        "clip_id": subject.clip_id,
        "patient_id": subject.patient_id,
        "source": subject.source,
        "source_sha256": prepared.source_sha256,
        "declared_frames": header.declared_frames,
        "source_width": header.width,
        "source_height": header.height,
        "site": subject.site,
        "age_years": None if person.age_years is None else min(int(person.age_years), OLDEST_AGE),
        "scanner": _scanner(header, person),
        "probe": provenance.probe or header.probe,
        "mode": header.mode,
        "encoding": header.encoding,
        "frame_rate_hz": header.frame_rate_hz,
        "mm_per_pixel": header.mm_per_pixel and header.mm_per_pixel / prepared.placement.scale,
        "diagnosis": provenance.diagnosis,
        "licence": provenance.licence,
        "excluded": False,
        "area_xyxy": prepared.area,
        **asdict(prepared.placement),
    }


def _scanner(header: Header, person: Subject) -> str | None:
    """Manufacturer and model are free text, so one that repeats an identifier is dropped."""
    personal = {word for word in words(f"{person.name} {person.patient_id}") if len(word) > 2}
    whole = [" ".join(found) for text in (person.institution, *person.other_identifiers) if (found := words(text))]
    kept = [
        " ".join(text.split())
        for text in (header.manufacturer, header.model)
        if text.isprintable()
        and personal.isdisjoint(words(text))
        and not any(f" {identifier} " in f" {' '.join(words(text))} " for identifier in whole if len(identifier) > 3)
    ]
    return " ".join(filter(None, kept))[:_MAX_SCANNER_NAME] or None


def frame_columns(frames: StagedFrames) -> Record:
    """The columns of `clips` that follow from its frames."""
    return {"n_frames": len(frames.hashes), "frames_sha256": frames_sha256(frames.hashes)}


def install_frames(change: Change, staged: Mapping[str, tuple[str, StagedFrames]]) -> None:
    """Put each clip's frames, from the folder where they were staged, in the place of any that it has."""
    if not staged:
        return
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
        change.move(f"{folder}/overview.png", overview_path(frames_sha256(frames.hashes)))
