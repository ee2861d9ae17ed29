"""The manifests that keep patients on one side."""

import pyarrow as pa

from lusdata.manifests.table import Column, Manifest

SPLITS = Manifest(
    "splits",
    "patient",
    ("patient_id",),
    (
        Column("patient_id", pa.string(), "The patient.", refers_to="patients.patient_id"),
        Column(
            "split",
            pa.string(),
            "`train`, `val` and `test` are the fine-tuning set.",
            values=("pretrain", "train", "val", "test"),
        ),
        Column("fold", pa.int32(), "Cross-validation fold, from 0; null: never held out.", nullable=True),
        Column("seed", pa.int64(), "The split's seed. This and the next four are the same in each row.", nullable=True),
        Column("pretrain_share", pa.float64(), "Most of the hospital's patients that `pretrain` takes.", nullable=True),
        Column("test_share", pa.float64(), "Share of the fine-tuning set that `test` aims at.", nullable=True),
        Column("val_share", pa.float64(), "Share of the rest that `val` aims at.", nullable=True),
        Column("folds", pa.int32(), "Number of cross-validation folds; 0 for none.", nullable=True),
    ),
)

LINKS = Manifest(
    "links",
    "reason to keep two patients on one side of every split",
    ("patient_id", "other_patient_id", "reason"),
    (
        Column("patient_id", pa.string(), "The lesser of the two ids.", refers_to="patients.patient_id"),
        Column("other_patient_id", pa.string(), "The greater.", refers_to="patients.patient_id"),
        Column(
            "reason",
            pa.string(),
            "What they have in common. `through_omitted`: they were tied through data that is no longer here.",
            values=("same_name_and_birth", "same_id", "same_study", "same_case", "duplicate", "through_omitted"),
        ),
        Column("clip_id", pa.string(), "For a duplicate, one clip.", nullable=True, refers_to="clips.clip_id"),
        Column("other_clip_id", pa.string(), "Its look-alike.", nullable=True, refers_to="clips.clip_id"),
        Column("similarity", pa.float64(), "For a duplicate, how alike they are, up to 1.", nullable=True),
    ),
)

FINGERPRINTS = Manifest(
    "fingerprints",
    "clip",
    ("clip_id",),
    (
        Column("clip_id", pa.string(), "The clip.", refers_to="clips.clip_id"),
        Column("fingerprint", pa.binary(), "A small summary of its frames, for the duplicate search."),
        Column(
            "distinct_from",
            pa.list_(pa.string()),
            "Look-alike clips that a steward has dismissed as other recordings.",
            nullable=True,
        ),
    ),
)
