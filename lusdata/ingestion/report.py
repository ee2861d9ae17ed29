"""What a job did."""

from dataclasses import dataclass

from lusdata.display import Displayed


@dataclass(frozen=True)
class Refusal:
    """An input that was skipped, held or failed."""

    path: str
    status: str
    reason: str

    @classmethod
    def of(cls, path: str, status: str, reason: str, detail: str) -> "Refusal":
        return cls(path, status, f"{reason} ({detail})" if detail else reason)


@dataclass(frozen=True)
class IngestReport(Displayed):
    files: dict[str, int]
    """Inputs by status, for those that this run looked at."""
    unchanged: int
    """Inputs that an earlier run had dealt with."""
    clips: int
    """Written by this run, as are `frames`."""
    frames: int
    reassigned: int
    """Clips that were already here, and that this run's pattern or source gave another patient."""
    patients: int
    """In the whole workspace, as are the next two."""
    unknown_patients: int
    doubtful_patients: int
    other_modes: int
    """Doppler, M-mode and dual-pane clips among those written."""
    refusals: tuple[Refusal, ...]
    """Earlier runs' too, for the same inputs."""

    @property
    def ok(self) -> bool:
        """No input failed or was held."""
        return all(refusal.status == "skipped" for refusal in self.refusals)
