"""The manifest of stewards' reviews of pixels."""

import pyarrow as pa

from lusdata.manifests.table import Column, Manifest

SIGNOFFS = Manifest(
    "signoffs",
    "clip whose pixels a steward has reviewed",
    ("clip_id",),
    (
        Column("clip_id", pa.string(), "The clip.", refers_to="clips.clip_id"),
        Column("frames_sha256", pa.string(), "The frames that were seen. The sign-off lapses when they change."),
        Column("steward", pa.string(), "Who signed."),
        Column("signed_on", pa.date32(), "When."),
    ),
)
