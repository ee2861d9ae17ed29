"""The tables under private/, which tie pseudonyms to people and paths."""

import pyarrow as pa

from lusdata.manifests.table import Column, Manifest

ORIGINS = Manifest(
    "origins",
    "input file seen",
    ("file_id",),
    (
        Column("file_id", pa.string(), "The file.", refers_to="files.file_id"),
        Column("source_sha256", pa.string(), "Hash of its bytes.", nullable=True),
        Column("path", pa.string(), "Absolute path, with forward slashes."),
        Column("member", pa.string(), "Its name inside the zip archive at `path`, or empty."),
        Column("stamp", pa.string(), "Size and modification time, by which an unchanged file is passed over."),
        Column("options", pa.string(), "The source, licence and patient pattern that it was given with, as JSON."),
    ),
    private=True,
)

SUBJECTS = Manifest(
    "subjects",
    "clip",
    ("clip_id",),
    (
        Column("clip_id", pa.string(), "The clip.", refers_to="clips.clip_id"),
        Column("patient_id", pa.string(), "Its pseudonym before any link by a steward."),
        Column("source", pa.string(), "As in `clips`."),
        Column("identity", pa.string(), "Where `real_id` came from, as in `patients`."),
        Column("real_id", pa.string(), "The patient's id in the header, path or table; empty if unknown."),
        Column("issuer", pa.string(), "Who issued that id."),
        Column("name", pa.string(), "The patient's name, as DICOM writes it."),
        Column("birth_date", pa.date32(), "True date of birth.", nullable=True),
        Column("sex", pa.string(), "As in the header."),
        Column("institution", pa.string(), "Where the scan was made."),
        Column("study_uid", pa.string(), "The study's UID."),
        Column("study_date", pa.date32(), "True date of the study.", nullable=True),
        Column("study_time_s", pa.float64(), "Seconds since midnight.", nullable=True),
        Column("visit_name", pa.string(), "The visit as a path or a steward named it."),
        Column("case", pa.string(), "The published case that a public clip belongs to."),
        Column("other_identifiers", pa.list_(pa.string()), "Accession number, staff names, UIDs and the like."),
    ),
    private=True,
)

ALIASES = Manifest(
    "aliases",
    "pseudonym that a steward has ruled on",
    ("alias",),
    (
        Column("alias", pa.string(), "A pseudonym in `subjects`."),
        Column(
            "patient_id", pa.string(), "The patient whom it stands for; itself when confirmed as a separate person."
        ),
    ),
    private=True,
)

FORGOTTEN = Manifest(
    "forgotten",
    "keyed mark of a patient or file that must not be ingested again",
    ("mark",),
    (Column("mark", pa.string(), "Keyed hash; the id itself is gone."),),
    private=True,
)
