"""Which frames a fine-tuning step sees, how they are moved, and their labels after the move."""

from collections.abc import Sequence

import numpy as np

from lusdata.labels.shapes import BLine
from lustrain.models.faster_rcnn.augment import OUTLINE_SIZE, draw_moves, draw_tones, move_line
from lustrain.models.ranks import Ranks
from lustrain.runs.stage_settings import FinetuneSettings
from lustrain.training.cache import Pixels
from lustrain.training.loader import Arrays, shuffled_items, step_generator


class Sampler:
    def __init__(
        self, lines: Sequence[Sequence[BLine]], pictures: Pixels, settings: FinetuneSettings, ranks: Ranks
    ) -> None:
        """`pictures` holds one picture, of the input's size, for each entry of `lines`."""
        self._lines, self._pictures, self._settings, self._ranks = lines, pictures, settings, ranks
        self._slots = max(1, *map(len, lines))

    def draw(self, step: int) -> Arrays:
        settings, rng = self._settings, step_generator(self._settings.seed, step)
        count, own = settings.batch_size, self._ranks.share(settings.batch_size)
        rows = shuffled_items(len(self._lines), seed=settings.seed, step=step, batch_size=count)[own]
        moves = draw_moves(rng, count, settings)[own]
        shape = (len(rows), self._slots)
        batch: Arrays = {
            "pictures": self._pictures[rows],
            "warps": np.linalg.inv(moves)[:, :2].astype(np.float32),
            "tones": draw_tones(rng, count, settings)[own].astype(np.float32),
            "seeds": rng.integers(2**31, size=count)[own],
            "boxes": np.tile(np.array([0, 0, 1, 1], np.float32), (*shape, 1)),
            "outlines": np.zeros((*shape, OUTLINE_SIZE, OUTLINE_SIZE), np.uint8),
            **{name: np.zeros(shape, bool) for name in ("is_line", "is_crowd", "has_outline")},
        }
        for picture, (row, move) in enumerate(zip(rows, moves, strict=True)):
            for slot, line in enumerate(self._lines[row]):
                if moved := move_line(line, move, (settings.input_width, settings.input_height)):
                    batch["boxes"][picture, slot] = moved.box_xyxy
                    batch["is_crowd" if moved.crowd else "is_line"][picture, slot] = True
                    if moved.outline is not None:
                        batch["outlines"][picture, slot], batch["has_outline"][picture, slot] = moved.outline, True
        return batch
