"""Go through a clip several times, decoding it once if it is small enough."""

from collections.abc import Callable, Iterator

from lusdata.geometry import Grey

MEMORY_BYTES = 160_000_000


class Replay:
    """Each call streams the frames from the first. They are shared between calls: never write to one."""

    def __init__(self, frames: Callable[[], Iterator[Grey]]) -> None:
        self._frames = frames
        self._kept: list[Grey] | None = []
        size = 0
        for frame in frames():
            size += frame.nbytes
            if size > MEMORY_BYTES:
                self._kept = None
                break
            self._kept.append(frame)

    def __call__(self) -> Iterator[Grey]:
        return self._frames() if self._kept is None else iter(self._kept)
