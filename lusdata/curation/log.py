"""The versions that a workspace has been through."""

from lusdata.manifests.history import Version, read_log
from lusdata.manifests.workspace import StrPath, Workspace


def list_versions(*, workspace: StrPath = ".") -> tuple[Version, ...]:
    """Oldest first. A copy without history/ has none."""
    return tuple(read_log(Workspace.open(workspace).root))
