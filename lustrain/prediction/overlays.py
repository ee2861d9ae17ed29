"""Cleaned frames with their B-lines drawn on, above the count over time."""

from pathlib import Path

import cv2
import numpy as np

from lusdata import display as colours
from lusdata.errors import LusError
from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey
from lusdata.ingestion.writing import read_raw_frames
from lusdata.sources.guards import captured_stderr
from lustrain.prediction.clip_score import USUAL_FRAME_RATE_HZ
from lustrain.prediction.drawing import DARK, Picture, bgr, put_box, put_line, put_text
from lustrain.prediction.reading import Reading

_COLOURS = {"B-line": colours.GREEN, "confluent": colours.ORANGE, "flicker": colours.GREY}
_WHITE, _GREY = "#F0F0F0", "#6E6E6E"
_PANEL_HEIGHT = 112
_LEFT, _RIGHT, _TOP, _BOTTOM = 30, FRAME_WIDTH - 12, FRAME_HEIGHT + 34, FRAME_HEIGHT + 86
"""The edges of the plot."""


class Overlays:
    """Of one clip, whose frames are staged in `folder`."""

    def __init__(self, folder: Path, reading: Reading, frame_rate_hz: float | None) -> None:
        self._folder, self._reading, self._rate_hz = folder, reading, frame_rate_hz
        self._edges = np.linspace(_LEFT, _RIGHT, len(reading.lines) + 1)
        self._background = self._plot()

    def write_picture(self, path: Path, index: int) -> None:
        (frame,) = read_raw_frames(self._folder, [index])
        path.write_bytes(cv2.imencode(".png", self._draw(frame, index))[1].tobytes())

    def write_video(self, path: Path) -> None:
        """VP8 in WebM: of what OpenCV's wheels can encode, only it and the far slower VP9 play in browsers."""
        size, rate_hz = self._background.shape[1::-1], self._rate_hz or USUAL_FRAME_RATE_HZ
        with captured_stderr():  # OpenCV grumbles that WebM has no codec tags.
            video = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"VP80"), rate_hz, size)
        if not video.isOpened():
            raise LusError("This OpenCV cannot write WebM video. Install opencv-python-headless, or omit --video.")
        try:
            for index, frame in enumerate(read_raw_frames(self._folder, range(len(self._reading.lines)))):
                video.write(self._draw(frame, index))
        finally:
            video.release()

    def _plot(self) -> Picture:
        canvas = np.full((FRAME_HEIGHT + _PANEL_HEIGHT, FRAME_WIDTH, 3), bgr(DARK), np.uint8)
        tracks = self._reading.tracks
        most = max(tracks.count, 1)
        for value, y in ((0, _BOTTOM), (most, _TOP)):
            put_line(canvas, [(_LEFT, y), (_RIGHT, y)], _GREY)
            put_text(canvas, str(value), 8, y + 5, _WHITE)
        heights = _BOTTOM + (_TOP - _BOTTOM) * tracks.visible / most
        steps = np.column_stack([self._edges.repeat(2)[1:-1], heights.repeat(2)])
        put_line(canvas, steps, _COLOURS["B-line"], 2)
        for place, (kind, colour) in enumerate(_COLOURS.items()):
            put_text(canvas, kind, _LEFT + (0, 60, 145)[place], len(canvas) - 7, colour)
        put_text(canvas, "For research only", _RIGHT - 125, len(canvas) - 7, _COLOURS["flicker"])
        return canvas

    def _draw(self, frame: Grey, index: int) -> Picture:
        reading, canvas = self._reading, self._background.copy()
        picture = canvas[:FRAME_HEIGHT]
        picture[:] = cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR)
        lines, lasting = reading.lines[index], reading.tracks.persistent[reading.tracks.ids[index]]
        for row, shape in enumerate(reading.shapes[index]):
            colour = _COLOURS["flicker" if not lasting[row] else "confluent" if shape.confluent else "B-line"]
            put_line(picture, shape.outline, colour, closed=True)
            put_line(picture, shape.centre_line, colour, 2 if lasting[row] else 1)
            put_box(picture, lines.boxes_xyxy[row], colour, 1, lines.scores[row])
        x = round(self._edges[index : index + 2].mean())
        put_line(canvas, [(x, _TOP - 4), (x, _BOTTOM + 4)], _WHITE)
        when = f"Frame {index}" + (f", {index / self._rate_hz:.1f} s" if self._rate_hz else "")
        put_text(canvas, f"{when}: {reading.tracks.visible[index]} visible", _LEFT, FRAME_HEIGHT + 20, _WHITE)
        summary = f"Clip: count {reading.tracks.count}, score {reading.score:.2f}"
        put_text(canvas, summary, _RIGHT - 185, FRAME_HEIGHT + 20, _WHITE)
        return canvas
