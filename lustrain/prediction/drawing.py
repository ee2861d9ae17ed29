"""Boxes, outlines and words on a colour picture. Colours are written as #RRGGBB."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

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
