"""A detector as one file, to hand to another hospital: a zip archive of four members, none of which is a pickle.

    detector.json   The `Description`, and the format's version
    network.onnx    The network
    MODEL_CARD.md   The model card
    seen.csv        Salted hashes, by which `evaluate` recognises the patients whom the detector has seen

The file comes from elsewhere, so all of it is checked before it is used. Worker processes only call `read_part`, and
so the slow imports are inside the other functions.
"""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lusdata.errors import DamagedFileError, LusError
from lusdata.sources.archives import list_members, read_member
from lustrain.prediction.network_files import NETWORK, Precision

if TYPE_CHECKING:
    import pandas as pd

SUFFIX = ".lus"
FORMAT_VERSION = 1
DESCRIPTION, CARD, SEEN = "detector.json", "MODEL_CARD.md", "seen.csv"
_MAX_BYTES = {DESCRIPTION: 10**5, CARD: 10**7, SEEN: 3 * 10**8, NETWORK: 10**9}
_MAX_INPUT_SIDE = 4096
_INT8_OPERATORS = re.compile(r"QLinear\w+|QGemm")
"""The only ones allowed of onnxruntime's own, of which others load files."""


@dataclass(frozen=True)
class Description:
    """What detector.json holds, besides the format's version."""

    weights_sha256: str
    """Of the run that it came from."""
    network_sha256: str
    threshold: float
    fold: int | None
    precision: Precision
    backbone_unchecked: bool


def encode(description: Description, graph: bytes, card: str, seen: bytes) -> bytes:
    """The file's bytes. `seen` is a disguised record of a run's data."""
    parts = {
        DESCRIPTION: json.dumps({"format_version": FORMAT_VERSION, **asdict(description)}, indent=2).encode(),
        CARD: card.encode(),
        SEEN: seen,
        NETWORK: graph,
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in parts.items():
            # Weights hardly shrink, and every worker would have to unpack them.
            method = zipfile.ZIP_STORED if name == NETWORK else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return file.getvalue()


def read_part(path: Path, name: str) -> bytes:
    """One member of the file."""
    try:
        if path.stat().st_size > sum(_MAX_BYTES.values()):
            raise LusError(f"{path} is larger than any detector.", "Check that it is the file that you were sent.")
        sizes = {member.name: member.size_bytes for member in list_members(path)}
        if name not in sizes:
            raise _refusal(path, f"it has no {name}")
        if sizes[name] > _MAX_BYTES[name]:
            raise _refusal(path, f"its {name} is larger than the limit of {_MAX_BYTES[name]:,} bytes")
        return read_member(path, name)
    except DamagedFileError as error:
        raise _refusal(path, error.reason) from error
    except OSError as error:
        raise LusError(f"Cannot read {path}: {error.strerror}.") from error


def read_description(path: Path) -> Description:
    """The file's description, once the network has been found whole and harmless."""
    from pydantic import TypeAdapter

    text = read_part(path, DESCRIPTION)
    try:
        if json.loads(text)["format_version"] > FORMAT_VERSION:
            raise LusError(f"{path} was made by a newer lus.", "Upgrade lus to use it.")
        description = TypeAdapter(Description).validate_json(text, strict=True)
        if not (0 < description.threshold < 1 and re.fullmatch("[0-9a-f]{64}", description.weights_sha256)):
            raise ValueError("A value is out of range")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _refusal(path, f"its {DESCRIPTION} cannot be read") from error
    graph = read_part(path, NETWORK)
    if hashlib.sha256(graph).hexdigest() != description.network_sha256:
        raise _refusal(path, "its network is not the one that it describes")
    if fault := _graph_fault(graph):
        raise _refusal(path, f"its network {fault}")
    return description


def read_seen(path: Path) -> "pd.DataFrame":
    """The disguised record of the data that the detector has seen."""
    from lusdata.workspace.runs import decode_disguised

    try:
        return decode_disguised(read_part(path, SEEN))
    except ValueError as error:
        raise _refusal(path, f"its {SEEN} cannot be read") from error


def _graph_fault(graph: bytes) -> str | None:
    """Why onnxruntime must not be given this graph, if there is a reason."""
    import onnx

    try:
        model = onnx.ModelProto.FromString(graph)
    except Exception:  # It is protobuf's, which lus needs only through onnx.
        return "is not an ONNX model"
    for part in _all_parts(model):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            return "refers to other files"
        if isinstance(part, onnx.NodeProto) and part.domain and not _INT8_OPERATORS.fullmatch(part.op_type):
            return "has an operator that no detector needs"
    outputs = [value for value in model.graph.output if value.name != "confluence"]  # Any detector may have it.
    names = [value.name for value in (*model.graph.input, *outputs)]
    if names not in (["picture", "boxes", "scores"], ["picture", "masks_from", "boxes", "scores", "masks"]):
        return "does not have a detector's inputs and outputs"
    sides = [side.dim_value for side in model.graph.input[0].type.tensor_type.shape.dim]
    if len(sides) != 2 or not all(0 < side <= _MAX_INPUT_SIDE for side in sides):
        return "does not take a picture of a usable size"
    return None


def _all_parts(model: Any) -> Iterator[Any]:
    """Every protobuf message at any depth, since tensors also lie in attributes, subgraphs and functions."""
    waiting = [model]
    while waiting:
        yield (part := waiting.pop())
        for field, value in part.ListFields():
            if field.message_type:
                waiting.extend([value] if hasattr(value, "ListFields") else value)


def _refusal(path: Path, reason: str) -> LusError:
    return LusError(
        f"{path} is damaged, or is not a detector that lus exported: {reason}.", "Ask its sender for a fresh copy."
    )
