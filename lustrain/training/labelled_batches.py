"""What a step of fine-tuning sees: labelled and simulated frames, their augmentation, and their moved labels."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from lusdata.labels.shapes import BLine
from lusdata.simulate.stills import MOST_LINES, Still, draw_still
from lustrain.models.faster_rcnn.augment import OUTLINE_SIZE, draw_moves, draw_tones, move_line
from lustrain.models.ranks import Ranks
from lustrain.runs.stage_settings import FinetuneSettings
from lustrain.training.batches import Arrays, shuffled_items, step_generator
from lustrain.training.cache import Pixels

_STILL_STREAM = 2
_FEWEST_EXAMPLES = 32


class LabelledSampler:
    """Draws simulated frames alone for the first steps, and from then on both kinds."""

    def __init__(
        self, lines: Sequence[Sequence[BLine]], pictures: Pixels, settings: FinetuneSettings, ranks: Ranks
    ) -> None:
        """`pictures` holds one picture, of the input's size, for each entry of `lines`."""
        self._lines, self._pictures, self._settings, self._ranks = lines, pictures, settings, ranks
        self._slots = max(1, MOST_LINES if settings.simulated_frames else 0, *map(len, lines))
        # Each is simulated when it is first needed, so the first step does not wait for them all.
        self._simulated = cache(partial(_simulate, settings))

    def draw(self, step: int) -> Arrays:
        """This rank's frames for a step, how they are to be moved and toned, and their labels after the move."""
        settings, rng = self._settings, step_generator(self._settings.seed, step)
        count, share = settings.batch_size, self._ranks.share(settings.batch_size)
        frames = [self._frame(row) for row in self._rows(step)[share]]
        moves = draw_moves(rng, count, settings)[share]
        shape = (len(frames), self._slots)
        batch: Arrays = {
            "pictures": np.stack([frame.picture for frame in frames]),
            "warps": np.linalg.inv(moves)[:, :2].astype(np.float32),
            "tones": draw_tones(rng, count, settings)[share].astype(np.float32),
            "seeds": rng.integers(2**31, size=count)[share],
            "boxes": np.tile(np.array([0, 0, 1, 1], np.float32), (*shape, 1)),
            "outlines": np.zeros((*shape, OUTLINE_SIZE, OUTLINE_SIZE), np.uint8),
            **{name: np.zeros(shape, bool) for name in ("is_line", "is_crowd", "is_confluent", "has_outline")},
        }
        for picture, (frame, move) in enumerate(zip(frames, moves, strict=True)):
            for slot, line in enumerate(frame.lines):
                if moved := move_line(line, move, (settings.input_width, settings.input_height)):
                    batch["boxes"][picture, slot] = moved.box_xyxy
                    batch["is_crowd" if moved.crowd else "is_line"][picture, slot] = True
                    batch["is_confluent"][picture, slot] = line.confluent
                    if moved.outline is not None:
                        batch["outlines"][picture, slot], batch["has_outline"][picture, slot] = moved.outline, True
        return batch

    def examples(self) -> list[Still]:
        """The labelled frames as they are, and simulated ones too where they are few."""
        labelled = len(self._lines)
        simulated = min(self._settings.simulated_frames, max(0, _FEWEST_EXAMPLES - labelled))
        return [self._frame(row) for row in range(labelled + simulated)]

    def _rows(self, step: int) -> list[int]:
        """The whole batch. The simulated frames are numbered on from the labelled ones."""
        settings, labelled = self._settings, len(self._lines)
        real = settings.labelled_in_batch(labelled, step)
        rows: list[int] = []
        if real:
            rows += shuffled_items(labelled, seed=settings.seed, step=step, batch_size=real).tolist()
        if simulated := settings.batch_size - real:
            numbers = shuffled_items(settings.simulated_frames, seed=settings.seed, step=step, batch_size=simulated)
            rows += (labelled + numbers).tolist()
        return rows

    def _frame(self, row: int) -> Still:
        labelled = len(self._lines)
        return Still(self._pictures[row], list(self._lines[row])) if row < labelled else self._simulated(row - labelled)


def _simulate(settings: FinetuneSettings, number: int) -> Still:
    rng = np.random.default_rng([settings.seed, _STILL_STREAM, number])
    return draw_still(rng, settings.input_width, settings.input_height)
