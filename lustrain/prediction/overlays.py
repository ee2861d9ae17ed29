"""Drawing B-lines on cleaned frames, above a plot of the count over time. Colours are written as #RRGGBB."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lusdata.advice import Option
from lusdata.display import GREEN, GREY, ORANGE
from lusdata.errors import WorkerSetupError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey
from lusdata.sources.guards import captured_stderr
from lustrain.prediction.clip_score import USUAL_FRAME_RATE_HZ
from lustrain.prediction.counting import ClipResult

Picture = NDArray[np.uint8]
"""(rows, columns, 3) as blue, green, red."""

DARK = "#202020"


def bgr(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:])[::-1])


def put_box(canvas: Picture, box_xyxy: ArrayLike, colour: str, thickness: int, score: float | None = None) -> None:
    x0, y0, x1, y1 = (int(value) for value in np.rint(box_xyxy))
    cv2.rectangle(canvas, (x0, y0), (x1, y1), bgr(colour), thickness)
    if score is not None:
        y = max(14, y0 - 4)
        cv2.rectangle(canvas, (x0, y - 13), (x0 + 34, y + 2), bgr(DARK), cv2.FILLED)  # The pleura is white.
        put_text(canvas, f"{score:.2f}", x0 + 2, y - 1, colour)


def put_line(canvas: Picture, points_xy: ArrayLike, colour: str, thickness: int = 1, *, closed: bool = False) -> None:
    cv2.polylines(canvas, [np.rint(points_xy).astype(np.int32)], closed, bgr(colour), thickness, cv2.LINE_AA)


def put_text(canvas: Picture, text: str, x: int, y: int, colour: str) -> None:
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, bgr(colour), 1, cv2.LINE_AA)


_COLOURS = {"B-line": GREEN, "confluent": ORANGE, "brief": GREY}
_WHITE, _GREY = "#F0F0F0", "#6E6E6E"
_PANEL_HEIGHT = 112
_LEFT, _RIGHT, _TOP, _BOTTOM = 30, FRAME_WIDTH - 12, FRAME_HEIGHT + 34, FRAME_HEIGHT + 86
"""The edges of the plot."""


class Overlays:
    """Of one clip. Each method takes its frames from the first."""

    def __init__(self, result: ClipResult, frame_rate_hz: float | None) -> None:
        self._result, self._rate_hz = result, frame_rate_hz
        self._edges = np.linspace(_LEFT, _RIGHT, len(result.frames) + 1)
        self._background = self._plot()

    def write_picture(self, path: Path, frames: Iterable[Grey]) -> None:
        index = self._result.key_frame_index
        frame = next(islice(frames, index, None))
        path.write_bytes(cv2.imencode(".png", self._draw(frame, index))[1].tobytes())

    def write_video(self, path: Path, frames: Iterable[Grey]) -> None:
        """VP8 in WebM: of what OpenCV's wheels can encode, only it and the far slower VP9 play in browsers."""
        size, rate_hz = self._background.shape[1::-1], self._rate_hz or USUAL_FRAME_RATE_HZ
        with captured_stderr():  # OpenCV grumbles that WebM has no codec tags.
            video = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"VP80"), rate_hz, size)
        if not video.isOpened():
            raise WorkerSetupError(
                "This OpenCV cannot write WebM video.",
                "Install opencv-python-headless, or leave {} out.",
                Option("video"),
            )
        try:
            for index, frame in enumerate(frames):
                video.write(self._draw(frame, index))
        finally:
            video.release()

    def _plot(self) -> Picture:
        canvas = np.full((FRAME_HEIGHT + _PANEL_HEIGHT, FRAME_WIDTH, 3), bgr(DARK), np.uint8)
        tracks = self._result.tracks
        most = max(tracks.count, 1)
        for value, y in ((0, _BOTTOM), (most, _TOP)):
            put_line(canvas, [(_LEFT, y), (_RIGHT, y)], _GREY)
            put_text(canvas, str(value), 8, y + 5, _WHITE)
        heights = _BOTTOM + (_TOP - _BOTTOM) * tracks.visible / most
        steps = np.column_stack([self._edges.repeat(2)[1:-1], heights.repeat(2)])
        put_line(canvas, steps, _COLOURS["B-line"], 2)
        for place, (kind, colour) in enumerate(_COLOURS.items()):
            put_text(canvas, kind, _LEFT + (0, 60, 145)[place], len(canvas) - 7, colour)
        put_text(canvas, "For research only", _RIGHT - 125, len(canvas) - 7, _COLOURS["brief"])
        return canvas

    def _draw(self, frame: Grey, index: int) -> Picture:
        result, canvas = self._result, self._background.copy()
        picture = canvas[:FRAME_HEIGHT]
        picture[:] = cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)
        lines, persistent = result.frames[index].found, result.tracks.persistent[result.tracks.ids[index]]
        for row, shape in enumerate(result.frames[index].shapes):
            colour = _COLOURS["brief" if not persistent[row] else "confluent" if shape.confluent else "B-line"]
            put_line(picture, shape.outline, colour, closed=True)
            put_line(picture, shape.centre_line, colour, 2 if persistent[row] else 1)
            put_box(picture, lines.boxes_xyxy[row], colour, 1, lines.scores[row])
        x = round(self._edges[index : index + 2].mean())
        put_line(canvas, [(x, _TOP - 4), (x, _BOTTOM + 4)], _WHITE)
        when = f"Frame {index}" + (f", {index / self._rate_hz:.1f} s" if self._rate_hz else "")
        put_text(canvas, f"{when}: {result.tracks.visible[index]} visible", _LEFT, FRAME_HEIGHT + 20, _WHITE)
        summary = f"Clip: count {result.tracks.count}, score {result.probability:.2f}"
        put_text(canvas, summary, _RIGHT - 185, FRAME_HEIGHT + 20, _WHITE)
        return canvas
