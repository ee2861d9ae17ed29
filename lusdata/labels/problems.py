"""What keeps parts of an import out, gathered so that the user sees it all at once."""

from dataclasses import dataclass, field
from pathlib import Path

from lusdata.errors import LusError
from lusdata.labels.matching import UnmatchedError, ingest_command
from lusdata.workspace.workspace import Workspace

_LISTED = 20


@dataclass
class Problems:
    """The messages quote file names: they are for the terminal alone."""

    unmatched: dict[str, None] = field(default_factory=dict)
    impossible: list[str] = field(default_factory=list)
    to_ingest: list[Path] = field(default_factory=list)

    def add_unmatched(self, name: str, error: UnmatchedError) -> None:
        self.unmatched[f"{name} {error}."] = None
        if error.to_ingest:
            self.to_ingest.append(error.to_ingest)

    def skipped(
        self, workspace: Workspace, *, skip_unmatched: bool, skip_impossible: bool, anything_left: bool
    ) -> tuple[str, ...]:
        """All the messages, if the user has allowed them to be skipped; otherwise raise."""
        unmatched = [] if skip_unmatched and anything_left else list(self.unmatched)
        impossible = [] if skip_impossible and anything_left else self.impossible
        if not (found := impossible + unmatched):
            return (*self.impossible, *self.unmatched)
        lines = ["Nothing was imported.", *(f"  {line}" for line in found[:_LISTED])]
        if len(found) > _LISTED:
            lines.append(f"  ...and {len(found) - _LISTED:,} more.")
        if unmatched and not workspace.has_private:
            lines.append(
                "Name this copy's frames in the labels, or ask the original workspace's steward to import them."
            )
        elif unmatched and self.to_ingest:
            lines.append(f"Ingest the pictures first: {ingest_command(self.to_ingest, workspace)}")
        elif unmatched:
            lines.append("Run `lus ingest` on the files that were labelled, or correct the names.")
        if unmatched and anything_left:
            lines.append("`--skip-unmatched` imports the rest.")
        if impossible:
            lines.append(
                "Correct the labels" + (", or leave those out with `--skip-impossible`." * anything_left or ".")
            )
        raise LusError("\n".join(lines))
