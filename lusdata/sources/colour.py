"""Notice new colour in a clip, and tell colour Doppler from tinted B-mode."""

import cv2
import numpy as np

from lusdata.geometry import Grey, Rect
from lusdata.sources.clip import GreyOrRgb, to_grey

_SAMPLED_ROWS = 4  # Every letter crosses one row in so many, so only those are watched for new colour.
_NEW_COLOUR = 24  # Compression changes a pixel's colour by less than this.

_WORKING_SIDE = 300  # Flow is looked for in a copy of about this size, for speed.
_DARK = 24  # A grey level up to this is empty screen.
_THINNEST = np.ones((3, 3), np.uint8)  # Colour that is thinner than this is lettering or a line.
_RING = np.ones((11, 11), np.uint8)  # How far around a patch of colour tissue is looked for.
_MIN_TISSUE_AROUND = 0.15  # The share of that ring that must be grey tissue.
_MAX_OFF_CENTRE = 0.4  # A patch further from the centre, as a share of the picture, is a logo or a banner.
_MIN_FLOW_DEVIATION = 8  # A patch whose grey levels vary by less is a flat marker.
_MIN_FLOW_SHARE = 0.002  # The share of the scan area that flow must cover.


def colourfulness(picture: GreyOrRgb) -> Grey:
    """How far each pixel is from grey. The order of the three channels does not matter."""
    red, green, blue = cv2.split(picture)
    return np.asarray(cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue), np.uint8)


class NewColour:
    """Picks out the frames of a clip that have new colour. Most colour is a logo or a marker that never moves."""

    def __init__(self) -> None:
        self._known: Grey | None = None

    def shows_in(self, picture: GreyOrRgb) -> bool:
        """Whether it has colour that the last such picture lacks."""
        if picture.ndim == 2:
            return False
        sample = colourfulness(picture[::_SAMPLED_ROWS])
        if (sample if self._known is None else cv2.subtract(sample, self._known)).max() < _NEW_COLOUR:
            return False
        self._known = sample
        return True


class FlowSearch:
    """Looks for flow within `region` in each frame of a clip, since it may pulse or start late."""

    def __init__(self, region: Rect | None = None) -> None:
        self._region = region
        self._last_examined: cv2.typing.MatLike | None = None

    def shows_in(self, picture: GreyOrRgb) -> bool:
        if picture.ndim == 2:
            return False
        picture = picture[self._region.slices] if self._region else picture
        step = max(round(max(picture.shape) / _WORKING_SIDE), 1)
        size = picture.shape[1] // step, picture.shape[0] // step
        if min(size) <= _RING.shape[0]:
            return False
        # Most colour is a logo, a marker or a tint, so a frame is examined only where a small copy shows new colour.
        vivid = _vivid(cv2.cvtColor(_sampled(picture, size[0] // 3, size[1] // 3), cv2.COLOR_RGB2HSV))
        new = vivid if self._last_examined is None else cv2.subtract(vivid, self._last_examined)
        if cv2.countNonZero(new) < _MIN_FLOW_SHARE * vivid.size / 4:
            return False
        self._last_examined = vivid
        return _shows_flow(_sampled(picture, *size))


def _sampled(picture: GreyOrRgb, width: int, height: int) -> GreyOrRgb:
    return np.asarray(cv2.resize(picture, (width, height), interpolation=cv2.INTER_NEAREST), np.uint8)


def _vivid(hsv: cv2.typing.MatLike) -> cv2.typing.MatLike:
    return cv2.inRange(hsv, np.array([0, 150, 90]), np.array([180, 255, 255]))


def _shows_flow(picture: GreyOrRgb) -> bool:
    """Whether it has patches of vivid colour amid tissue, which vary in brightness or are both red and blue.

    Lettering and lines are too thin, logos and banners lie at the edge or on black, a marker has one flat colour, and
    a tinted picture has no grey tissue, and is never both red and blue.
    """
    hsv, grey = cv2.cvtColor(picture, cv2.COLOR_RGB2HSV), to_grey(picture)
    patches = cv2.morphologyEx(_vivid(hsv), cv2.MORPH_OPEN, _THINNEST)
    count, labels, stats, centres = cv2.connectedComponentsWithStats(patches)
    central = (np.abs(centres / grey.shape[::-1] - 0.5) < _MAX_OFF_CENTRE).all(axis=1) & (np.arange(count) > 0)
    flow = central.take(labels.astype(np.intp)).astype(np.uint8)
    ring = (cv2.dilate(flow, _RING) > 0) & (patches == 0)
    if not ring.any():
        return False
    saturation, value = hsv[..., 1][ring], hsv[..., 2][ring]
    lit = (value >= _DARK) & (value <= 200)
    amid_grey, amid_tint = (np.mean(lit & (saturation <= most)) >= _MIN_TISSUE_AROUND for most in (70, 140))
    inside = cv2.erode(flow, _THINNEST) > 0
    patch_of, values = labels[inside], grey[inside].astype(np.float64)
    sizes = np.bincount(patch_of, minlength=count).clip(1)
    means = np.bincount(patch_of, values, count) / sizes
    varied = np.bincount(patch_of, (values - means[patch_of]) ** 2, count) / sizes > _MIN_FLOW_DEVIATION**2
    hues = hsv[..., 0][inside]
    red_and_blue = min(np.count_nonzero((hues < 15) | (hues > 165)), np.count_nonzero((hues > 100) & (hues < 135)))
    least = _MIN_FLOW_SHARE * grey.size
    return bool((amid_grey and stats[varied, cv2.CC_STAT_AREA].sum() >= least) or (amid_tint and red_and_blue >= least))
