"""Where a run's ONNX network is kept, and the record beside it that ties it to the run's weights."""

import json
import os
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

from lusdata.disk import file_sha256

NETWORK = "network.onnx"
NETWORK_RECORD = "network.json"
_FORMAT_VERSION = 1
"""Raise it when stored graphs no longer have the inputs or outputs that lus needs: they are then made anew."""


class Precision(StrEnum):
    FLOAT32 = "float32"
    INT8 = "int8"


@dataclass(frozen=True)
class Validation:
    """Both precisions' figures at the run's threshold: on its validation frames, or on training frames too."""

    lines: int
    float32_f1: float
    float32_ap: float
    int8_f1: float
    int8_ap: float
    compared_lines: int | None = None
    """`lines`, and their mirrored and shifted copies."""


@dataclass(frozen=True)
class NetworkRecord:
    """What network.json holds."""

    weights_sha256: str
    settings_sha256: str
    network_sha256: str
    precision: Precision
    validation: Validation | None = None
    """None where int8 was not tried."""
    format_version: int = _FORMAT_VERSION

    @classmethod
    def current(cls, folder: Path, weights_sha256: str, settings_sha256: str) -> Self | None:
        """The record in `folder`, if the network there is whole and was made from these weights and settings."""
        try:
            fields = json.loads((folder / NETWORK_RECORD).read_bytes())
            validation = Validation(**fields["validation"]) if fields["validation"] else None
            record = cls(**fields | {"precision": Precision(fields["precision"]), "validation": validation})
            found = record.weights_sha256, record.settings_sha256, record.network_sha256, record.format_version
            wanted = weights_sha256, settings_sha256, file_sha256(folder / NETWORK), _FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return record if found == wanted else None

    def write(self, folder: Path, graph: bytes) -> None:
        """Write the network and this record.

        Two processes may do so at once with no lock, since they write the same bytes and each file in one step.
        Nothing is flushed: `current` notices a file that a power cut has torn.
        """
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, data in ((NETWORK, graph), (NETWORK_RECORD, f"{json.dumps(asdict(self), indent=2)}\n".encode())):
            partial = folder / f".{name}.{os.urandom(8).hex()}.partial"
            try:
                partial.write_bytes(data)
                partial.replace(folder / name)
            finally:
                partial.unlink(missing_ok=True)
