"""A detector file comes from elsewhere, and may be anything."""

import hashlib
import json
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, helper

from lusdata.errors import LusError
from lustrain.prediction import detector_file
from lustrain.prediction.stored_model import find_model


def constant(name, shape):
    values = helper.make_tensor(name, TensorProto.FLOAT, shape, [0.75] * int(np.prod(shape)))
    return helper.make_node("Constant", [], [name], value=values)


def network(*more_nodes, outputs=("boxes", "scores"), size=(48, 64)):
    """The least graph that passes for a detector's."""
    graph = helper.make_graph(
        [constant("boxes", [1, 4]), constant("scores", [1]), *more_nodes],
        "detector",
        [helper.make_tensor_value_info("picture", TensorProto.UINT8, size)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def write(path, graph=None, parts=None, **changes):
    graph = network() if graph is None else graph
    description = {"format_version": 1, "weights_sha256": "0" * 64, "threshold": 0.5, "fold": None}
    description |= {"precision": "float32", "backbone_unchecked": False}
    description |= {"network_sha256": hashlib.sha256(graph).hexdigest()} | changes
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in ({"detector.json": json.dumps(description), "network.onnx": graph} | (parts or {})).items():
            archive.writestr(name, data)
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "theirs.lus"


def external_tensor():
    node = constant("weights", [1])
    node.attribute[0].t.data_location = TensorProto.EXTERNAL
    node.attribute[0].t.external_data.add(key="location", value="beside.bin")
    return node


def in_a_branch(node):
    branch = helper.make_graph([node], "branch", [], [])
    return helper.make_node("If", ["scores"], ["unused"], then_branch=branch, else_branch=branch)


def test_a_sound_file_detects(path):
    (found,) = find_model(".", write(path)).load("cpu").detect([np.zeros((480, 616), np.uint8)])
    assert (found.scores.tolist(), found.best_confidence) == ([0.75], 0.75)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (b"not protobuf", "is not an ONNX model"),
        (network(external_tensor()), "refers to other files"),
        (network(in_a_branch(external_tensor())), "refers to other files"),
        (network(helper.make_node("EPContext", [], ["x"], domain="com.microsoft")), "operator that no detector needs"),
        (network(outputs=["scores"]), "inputs and outputs"),
        (network(size=(10**5, 10**5)), "usable size"),
        (network(size=("rows", "columns")), "usable size"),
        (network(helper.make_node("NotYetInvented", [], ["x"])), "onnxruntime cannot run"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_network_is_refused(path, graph, message):
    with pytest.raises(LusError, match=message):
        find_model(".", write(path, graph)).load("cpu")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2, "threshold": "another kind"}, "made by a newer lus"),
        ({"format_version": "1"}, "detector.json cannot be read"),
        ({"threshold": "0.5"}, "detector.json cannot be read"),
        ({"threshold": 7.0}, "detector.json cannot be read"),
        ({"weights_sha256": "../elsewhere"}, "detector.json cannot be read"),
        ({"precision": "int4"}, "detector.json cannot be read"),
        ({"parts": {"detector.json": "[]"}}, "detector.json cannot be read"),
        ({"parts": {"detector.json": " " * 10**6}}, "detector.json is larger than the limit"),
        ({"network_sha256": "0" * 64}, "not the one that it describes"),
    ],
)
def test_a_wrong_description_is_refused(path, changes, message):
    with pytest.raises(LusError, match=message):
        find_model(".", write(path, **changes))


@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: data[:-30], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_file_is_refused(path, spoil):
    path.write_bytes(spoil(write(path).read_bytes()))
    with pytest.raises(LusError, match=r"theirs\.lus is damaged, or is not a detector"):
        find_model(".", path)


def test_a_missing_or_oversized_file_is_refused(path, monkeypatch):
    with pytest.raises(LusError, match=r"There is no detector file theirs\.lus"):
        find_model(path.parent, path.name)
    monkeypatch.setattr(detector_file, "_MAX_BYTES", {"network.onnx": 100})
    with pytest.raises(LusError, match="larger than any detector"):
        find_model(".", write(path))


@pytest.mark.parametrize(("parts", "message"), [({}, "has no seen.csv"), ({"seen.csv": "a,b\n1,2"}, "cannot be read")])
def test_no_patient_passes_as_unseen_for_want_of_a_record(path, parts, message):
    with pytest.raises(LusError, match=message):
        find_model(".", write(path, parts=parts)).seen()


def test_a_file_that_is_swapped_after_its_check_is_not_run(path):
    model = find_model(".", write(path))
    write(path, network(external_tensor()))
    with pytest.raises(LusError, match="has changed"):
        model.load("cpu")
