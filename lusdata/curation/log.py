"""The versions that a workspace has been through."""

from lusdata.errors import LusError
from lusdata.manifests.history import LOG, Version, read_log
from lusdata.manifests.workspace import StrPath, Workspace


def list_versions(*, workspace: StrPath = ".") -> tuple[Version, ...]:
    """Oldest first. A copy without history/ has none."""
    root = Workspace.open(workspace).root
    try:
        return tuple(read_log(root))
    except (ValueError, TypeError) as error:
        raise LusError(f"{root / LOG} has a damaged line ({error}). Restore it from a copy.") from error
