"""The data dictionary, made from the schemas: `python -m lusdata.manifests.dictionary > data_manifests/README.md`."""

import pyarrow as pa

from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH
from lusdata.manifests.predictions import DETECTIONS, SCORED_CLIPS, SCORED_FILES
from lusdata.manifests.schemas import PRIVATE, PUBLIC, RUN_DATA, RUN_DATA_FILE
from lusdata.manifests.table import VERSION_KEY, Column, Manifest

_OPENING = f"""\
# Data dictionary

<!-- Generated from the schemas: python -m lusdata.manifests.dictionary > data_manifests/README.md -->

A workspace describes its data in plain parquet files, which pandas, DuckDB and Polars open as they are.
[example/](example/) holds those of the simulated demo cohort.

```python
import pandas as pd

frames, clips, splits = (pd.read_parquet(f"data_manifests/{{name}}.parquet") for name in ("frames", "clips", "splits"))
test_frames = frames.merge(clips, on="clip_id").merge(splits, on="patient_id").query("split == 'test' and not excluded")
```

| In a workspace | Holds |
|---|---|
| `data_manifests/` | The [manifests](#manifests) |
| `frames/` | {FRAME_WIDTH}x{FRAME_HEIGHT} 8-bit grey PNG files, one folder for each clip |
| `clip_overviews/` | In a shared copy: each clip's pictures, for the audit page |
| `data_manifests/protocol.json` | The study's chest zones, once they have been named |
| `history/` | The [log of changes](../docs/ingest.md#status-and-history), and the manifests of each version |
| `runs/NAME/` | A run's weights, settings and metrics, and [the data that it used](#runs) |
| `private/` | The key, and the [private tables](#private-tables) that tie pseudonyms to people. Never hand it on |

- **Geometry.** `frame_x = source_x * scale + offset_x`, and the same for y, with each clip's `scale` and offsets.
  Where a clip has a `pixel_aspect`, the scale for y is `scale * pixel_aspect`.
  (0, 0) is the top left corner of the top left pixel. Labels are stored in frame pixels.
- **Reviewed or never reviewed.** A frame with a row in `reviews` and no B-line by that labeller in `annotations` is a
  negative. A frame with no row in `reviews` was never reviewed, and is no negative.
- **Categories.** The B-lines are the rows of `annotations` whose `category_id` is 1 or 2. Leave out 3, the pleura, when
  you count or train.
- **Format version.** Each file carries its table's version as `{VERSION_KEY.decode()}` in its parquet metadata. lus
  opens every earlier version, and refuses a newer one.
- **Rows** are sorted by their key, which is unique. A column is never null unless its type says so.
"""


def data_dictionary() -> str:
    """As Markdown."""
    return "\n".join(
        [
            _OPENING,
            "## Manifests\n",
            *(_section(manifest, manifest.path) for manifest in PUBLIC),
            "## Runs\n",
            _section(RUN_DATA, f"runs/NAME/{RUN_DATA_FILE}"),
            "## Predictions\n\nThese are in DIR, the `--out` folder of `lus predict`. They hold no identities.\n",
            *(
                _section(manifest, f"DIR/{manifest.name}.parquet", heading_prefix="Predicted ")
                for manifest in (SCORED_CLIPS, DETECTIONS, SCORED_FILES)
            ),
            "## Private tables\n\nThese identify people. `lus share` leaves them out, and history/ keeps no copy.\n",
            *(_section(manifest, manifest.path) for manifest in PRIVATE),
        ]
    )


def _section(manifest: Manifest, path: str, *, heading_prefix: str = "") -> str:
    key = ", ".join(f"`{name}`" for name in manifest.key)
    heading = f"### {heading_prefix}{manifest.name}\n\n`{path}` has one row for each {manifest.row}. Key: {key}."
    heading += f" Format version {manifest.version}.\n\n"
    return heading + "| Column | Type | Meaning |\n|---|---|---|\n" + "".join(map(_row, manifest.columns))


def _row(column: Column) -> str:
    meaning = column.description.replace("|", r"\|")
    if column.values:
        meaning += f" One of {', '.join(f'`{value}`' for value in column.values)}."
    if column.refers_to:
        meaning += f" Refers to [`{column.refers_to}`](#{column.refers_to.partition('.')[0]})."
    return f"| `{column.name}` | {_type(column.type)}{', or null' if column.nullable else ''} | {meaning} |\n"


def _type(stored: pa.DataType) -> str:
    if pa.types.is_list(stored):
        return f"list of {_type(stored.value_type)}"
    return {pa.float64(): "float64", pa.date32(): "date"}.get(stored, str(stored))


if __name__ == "__main__":
    print(data_dictionary(), end="")
