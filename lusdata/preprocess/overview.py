"""A clip's overview: one picture, or a few, in which a steward can read what any of its frames shows.

Writing has sharper edges than tissue, whether it is bright, grey or dark. So each small tile of the picture is taken
from the frame that is sharpest around it. A frame that is unlike the others, such as a white flash, a menu or another
view, could cover them, and so could other writing in the same place. Such a frame starts a scene, and each scene has a
picture of its own.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from lusdata.geometry import FRAME_HEIGHT, FRAME_WIDTH, Grey
from lusdata.preprocess.frames import encode_png

MAX_SCENES = 12
"""Past this many, a frame joins the scene that it is most like."""

_TILE = 8
_TILES = (FRAME_WIDTH // _TILE, FRAME_HEIGHT // _TILE)
_NEIGHBOURHOOD_TILES = (5, 3)
"""About the size of a short word, so that its letters come from one frame."""
_SCENE_DIFFERENCE = 25
"""A frame starts a scene if its tiles differ from those of every other by this many grey levels on average."""
_WRITING_SHARPNESS = 3000
"""About that of small letters 100 grey levels from their ground. Moving tissue seldom has it."""


@dataclass
class _Scene:
    picture: Grey
    sharpness: NDArray[np.float32]
    """For each tile, that of the frame from which it was taken."""
    thumbnail: Grey
    """Of its first frame."""
    frames: int = 1

    def difference(self, thumbnail: Grey) -> float:
        return cv2.norm(thumbnail, self.thumbnail, cv2.NORM_L1) / thumbnail.size

    def has_other_writing(self, half: Grey, sharpness: NDArray[np.float32]) -> bool:
        """Whether there is a place where both it and this frame have writing, and not the same."""
        if not (both := np.minimum(sharpness, self.sharpness) > _WRITING_SHARPNESS).any():
            return False
        change = np.subtract(half, _halved(self.picture), dtype=np.float32)
        return bool(_sharpness(change)[both].max() > 2 * _WRITING_SHARPNESS)


class Overview:
    """Takes a clip's 616x480 frames one at a time."""

    def __init__(self) -> None:
        self._scenes: list[_Scene] = []

    def add(self, frame: Grey) -> None:
        half = _halved(frame)
        sharpness = _sharpness(half)
        thumbnail = _halved(_halved(half))
        nearest = sorted(self._scenes, key=lambda scene: scene.difference(thumbnail))
        alike = (scene for scene in nearest if scene.difference(thumbnail) < _SCENE_DIFFERENCE)
        scene = next((scene for scene in alike if not scene.has_other_writing(half, sharpness)), None)
        if not scene and len(self._scenes) < MAX_SCENES:
            self._scenes.append(_Scene(frame.copy(), sharpness, thumbnail))
            return
        scene = scene or nearest[0]
        scene.frames += 1
        np.copyto(_tiled(scene.picture), _tiled(frame), where=(sharpness > scene.sharpness)[:, None])
        np.maximum(scene.sharpness, sharpness, out=scene.sharpness)

    @property
    def pictures(self) -> list[Grey]:
        """One for each scene, the longest first, at the frames' size. One of a single grey level shows nothing."""
        pictures = [scene.picture for scene in sorted(self._scenes, key=lambda scene: -scene.frames)]
        return [picture for picture in pictures if np.ptp(picture)] or pictures[:1]

    def png(self) -> bytes:
        """The pictures one above the other, as they are stored."""
        return encode_png(np.vstack(self.pictures))


def _halved(frame: Grey) -> Grey:
    """This evens out noise in single pixels, and leaves strokes."""
    return np.asarray(cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)


def _sharpness(half: Grey | NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean squared Laplacian around each tile."""
    edges = cv2.Laplacian(half, cv2.CV_32F)
    # OpenCV halves a picture twice faster than it quarters one.
    energy = cv2.resize(np.square(edges, out=edges), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    energy = cv2.resize(energy, _TILES, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.blur(energy, _NEIGHBOURHOOD_TILES), np.float32)


def _tiled(frame: Grey) -> NDArray[np.uint64]:
    """A view of shape (tiles down, rows in a tile, tiles across), in which a tile's row of 8 pixels is one number."""
    return np.ascontiguousarray(frame).view(np.uint64).reshape(_TILES[1], _TILE, _TILES[0])
