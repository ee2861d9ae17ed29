"""Run the two PP-OCR networks in the rapidocr package: the detector finds lines of text, the recogniser reads them.

Each is loaded when it is first needed, and a clip with no doubtful text never needs the recogniser. An export
repeats its labels in clip after clip, so each network's answer is remembered for a picture with the very same pixels.
"""

from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.errors import LusError
from lusdata.geometry import Grey, Rect
from lusdata.preprocess.rects import blobs, clipped, whole

STRIDE = 32  # The detector takes pictures whose sides are multiples of this.
_BAND_PIXELS = 200_000  # A larger picture is detected in bands, which bounds the memory.
_LEAST_CHANCE = 0.25  # A pixel above this may be text. It is low, since every line is confirmed afterwards.
_THINNEST_CORE = 3  # A thinner patch of such pixels is noise.
_WIDENING = 0.8  # The detector is trained to mark a shrunken core of each line, and this undoes the shrinking.
_LINE_HEIGHT = 48  # The recogniser is trained on lines of this height.
_LONGEST_LINE = 480  # The start of a line is enough to confirm it.
_REMEMBERED = 512  # So many pictures are remembered for each network.
_LARGEST_REMEMBERED = 60_000  # In pixels. A larger picture has tissue in it, and will not come again.


class Line(NamedTuple):
    box: Rect
    confidence: float


class Transcript(NamedTuple):
    text: str
    confidences: tuple[float, ...]
    """One for each character."""


def detect(picture: Grey, *, zoom: int) -> list[Line]:
    """Everything that might be a line of text. The detector often takes lung for text, so confirm each one.

    Both sides of the picture, once zoomed, must be multiples of `STRIDE`.
    """
    run = _detect if picture.size <= _LARGEST_REMEMBERED else _detect.__wrapped__
    return list(run(picture.tobytes(), picture.shape, zoom))


@lru_cache(_REMEMBERED)
def _detect(pixels: bytes, shape: tuple[int, int], zoom: int) -> list[Line]:
    picture = np.frombuffer(pixels, np.uint8).reshape(shape)
    chance = _text_chances(cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC))
    lines = []
    for core in blobs(chance > _LEAST_CHANCE):
        if min(core.width, core.height) < _THINNEST_CORE:
            continue
        by = _WIDENING * core.width * core.height / (core.width + core.height)
        ends = np.array(core) + np.array([-by, -by, by, by])
        box = clipped(Rect(*np.rint(ends / zoom).astype(int).tolist()), whole(picture))
        lines.append(Line(box, float(chance[core.slices].mean())))
    return lines


def read(line: Grey) -> Transcript:
    """The characters of one level line, or of its start if it is very long."""
    width = max(round(line.shape[1] * _LINE_HEIGHT / line.shape[0]), _LINE_HEIGHT // 2)
    return _read(cv2.resize(line, (width, _LINE_HEIGHT))[:, :_LONGEST_LINE].tobytes())


@lru_cache(_REMEMBERED)
def _read(pixels: bytes) -> Transcript:
    chances = _run("rec", np.frombuffer(pixels, np.uint8).reshape(_LINE_HEIGHT, -1))
    best = chances.argmax(axis=1)
    # CTC decoding: class 0 is no character, and a class that repeats is one character.
    steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))
    return Transcript("".join(_alphabet()[best[step]] for step in steps), tuple(chances[steps, best[steps]].tolist()))


def check_networks() -> None:
    """Run both networks on an empty picture, and let any error pass."""
    for task, height in (("det", STRIDE), ("rec", _LINE_HEIGHT)):
        _run(task, np.zeros((height, height), np.uint8))


def _text_chances(picture: NDArray[Any]) -> NDArray[np.float32]:
    """The chance that each pixel is text, from the detector on overlapping bands."""
    height, width = picture.shape
    rows = max(_BAND_PIXELS // width // STRIDE, 4) * STRIDE
    bands = []
    for top in range(0, height, rows):
        start = max(top - STRIDE, 0)
        bands.append(_run("det", picture[start : top + rows + STRIDE])[0, top - start :][:rows])
    return np.concatenate(bands)


def _run(task: str, picture: NDArray[Any]) -> NDArray[np.float32]:
    stretched = cv2.normalize(picture, np.empty(picture.shape, np.float32), -1, 1, cv2.NORM_MINMAX, cv2.CV_32F)
    output: NDArray[np.float32] = _network(task).run(None, {"x": np.stack([stretched] * 3)[None]})[0][0]
    return output


@cache
def _alphabet() -> list[str]:
    return ["", *_network("rec").get_modelmeta().custom_metadata_map["character"].splitlines(), " "]


@cache
def _network(task: str) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For Windows, and for a program that imported it before lusdata.
    # Importing rapidocr is slow and can start a download; only its files are needed.
    package = find_spec("rapidocr")
    path = Path(package.origin if package and package.origin else "").parent / "models" / f"PP-OCRv6_{task}_small.onnx"
    if not path.is_file():
        raise LusError(f"The text model {path.name} is missing.", 'Reinstall it: pip install "rapidocr>=3.10,<3.11"')
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
