"""The manifests that ingest writes."""

import pyarrow as pa

from lusdata.manifests.table import Column, Manifest

OLDEST_AGE = 89
FILE_STATUSES = ("ingested", "duplicate", "skipped", "held", "failed")

FILES = Manifest(
    "files",
    "input file seen",
    ("file_id",),
    (
        Column("file_id", pa.string(), "Keyed id; its path is under private/."),
        Column("source_sha256", pa.string(), "Hash of the file's bytes; null if it could not be read.", nullable=True),
        Column("size_bytes", pa.int64(), "The file's size."),
        Column(
            "status",
            pa.string(),
            "What became of it. `duplicate` is a byte-identical copy of an ingested file.",
            values=FILE_STATUSES,
        ),
        Column("reason", pa.string(), "Why it was not ingested.", nullable=True),
    ),
)

PATIENTS = Manifest(
    "patients",
    "person",
    ("patient_id",),
    (
        Column("patient_id", pa.string(), "Keyed pseudonym."),
        Column("source", pa.string(), "`hospital`, `pocus`, or the name given at ingest."),
        Column(
            "identity",
            pa.string(),
            "How the identity was established. `study` and `file` mean that the patient is unknown: "
            "they join no split until a steward links or confirms them.",
            values=("header", "path", "table", "steward", "study", "file"),
        ),
        Column(
            "doubt",
            pa.string(),
            "What makes the identity doubtful.",
            nullable=True,
            values=("two_birth_dates", "two_ids", "shared_id"),
        ),
        Column("sex", pa.string(), "As in the header.", nullable=True, values=("F", "M", "O")),
    ),
)

CLIPS = Manifest(
    "clips",
    "cine or still",
    ("clip_id",),
    (
        Column("clip_id", pa.string(), "`C` and the first 16 digits of `source_sha256`."),
        Column("patient_id", pa.string(), "Whose clip it is.", refers_to="patients.patient_id"),
        Column("source", pa.string(), "`hospital`, `pocus`, or the name given at ingest."),
        Column("source_sha256", pa.string(), "Hash of the source file.", refers_to="files.source_sha256"),
        Column("n_frames", pa.int32(), "Frames decoded and written."),
        Column("declared_frames", pa.int32(), "Frames that the header claims.", nullable=True),
        Column("source_width", pa.int32(), "Width of the source picture in pixels."),
        Column("source_height", pa.int32(), "Height of the source picture in pixels."),
        Column("area_xyxy", pa.list_(pa.int32()), "The scan area that was kept, in source pixels, ends exclusive."),
        Column("scale", pa.float64(), "`frame_x = source_x * scale + offset_x`, and the same for y."),
        Column("offset_x", pa.float64(), "See `scale`."),
        Column("offset_y", pa.float64(), "See `scale`."),
        Column("masks_xyxy", pa.list_(pa.list_(pa.int32())), "Erased rectangles, in frame pixels, ends exclusive."),
        Column("frames_sha256", pa.string(), "Hash of the frames' hashes, joined in order."),
        Column("visit", pa.string(), "Keyed id of the study, or of the visit that a steward gave.", nullable=True),
        Column("shifted_date", pa.date32(), "Study date, moved by the patient's secret number of days.", nullable=True),
        Column("visit_order", pa.int32(), "The visit's place in time among the patient's, from 1.", nullable=True),
        Column("site", pa.string(), "Chest site: `L` or `R` and a number.", nullable=True),
        Column("age_years", pa.int32(), "Age at the study; 89 stands for 89 and over.", nullable=True),
        Column("scanner", pa.string(), "Manufacturer and model.", nullable=True),
        Column("probe", pa.string(), "Probe shape.", nullable=True, values=("convex", "linear", "phased")),
        Column(
            "mode",
            pa.string(),
            "What the screen shows. Only `b_mode` is trained on by default.",
            values=("b_mode", "doppler", "m_mode", "dual_pane"),
        ),
        Column("encoding", pa.string(), "The transfer syntax's keyword, or `video`, `image` or `volume`."),
        Column("frame_rate_hz", pa.float64(), "Frames a second.", nullable=True),
        Column("mm_per_pixel", pa.float64(), "Size of a frame pixel (not a source pixel).", nullable=True),
        Column("diagnosis", pa.string(), "From a public data set's table.", nullable=True),
        Column("licence", pa.string(), "Such as `CC BY-NC 4.0`; `none` grants nothing; null: own data.", nullable=True),
        Column("excluded", pa.bool_(), "A steward excluded it: its frames are black and nothing uses them."),
    ),
)

FRAMES = Manifest(
    "frames",
    "frame",
    ("clip_id", "frame_index"),
    (
        Column("frame_id", pa.int64(), "The COCO image id: below 2^53, and the same in every workspace."),
        Column("clip_id", pa.string(), "Its clip.", refers_to="clips.clip_id"),
        Column("frame_index", pa.int32(), "Position among the decoded frames, from 0."),
        Column("path", pa.string(), "The 616x480 8-bit grey PNG, from the workspace. File names are unique."),
        Column("sha256", pa.string(), "Hash of the PNG file."),
        Column("blank", pa.bool_(), "The frame shows next to nothing."),
    ),
)
