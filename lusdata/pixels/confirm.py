"""Tell a line of text from the lung that the detector takes for one."""

import numpy as np

from lusdata.geometry import Grey
from lusdata.pixels import ocr
from lusdata.pixels.rects import grown, whole
from lusdata.pixels.strokes import stroke_map


def is_text(picture: Grey, line: ocr.Line) -> bool:
    strokes = stroke_map(picture[line.box.slices]).max(axis=0)
    strength = float(np.median(strokes))
    if strength >= 45:
        return True
    if strength < 6:
        return False
    reading = ocr.read(picture[grown(line.box, 2, 1, whole(picture)).slices])
    return sum(c.isalnum() and p > 0.8 for c, p in zip(*reading, strict=True)) >= 2
