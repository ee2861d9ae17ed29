"""Reading and setting single columns of the tables of clips, which is far quicker than going through their rows."""

from collections.abc import Mapping

from lusdata.manifests.schemas import CLIPS
from lusdata.manifests.table import Manifest, plain_values
from lusdata.workspace.workspace import Change, Workspace


def ingested_column(workspace: Workspace, name: str) -> dict[str, str | None]:
    """A column of text in `clips`, by clip."""
    clips = workspace.read(CLIPS, ["clip_id", name])
    return dict(zip(clips["clip_id"].tolist(), plain_values(clips[name]), strict=True))


def set_columns(change: Change, manifest: Manifest, **columns: Mapping[str, str]) -> None:
    """Each column's new values are by clip. Those of clips that the table lacks are passed over."""
    if any(columns.values()) and len(rows := change.read(manifest)):
        clip_ids = rows["clip_id"].tolist()
        for name, values in columns.items():
            if values:
                rows[name] = [values.get(c, old) for c, old in zip(clip_ids, plain_values(rows[name]), strict=True)]
        change.write(manifest, rows)
