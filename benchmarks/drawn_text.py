"""Draw invented names over real lung, in the ways that scanners burn them in."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from lusdata.geometry import Grey, Rect

FONTS = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
FACES = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "DejaVuSans-Oblique", "STIXGeneral")
LATIN = ("DOE", "Wu Yan", "Kowalski, Anna", "MRN 00471395", "12/03/1961", "AVA", "smith", "7714")
OTHER_SCRIPTS = ("Иванов Пётр", "Παπαδόπουλος", "محمد علي", "שרה כהן")
SIZES = (10, 12, 14, 16, 20, 26, 36)
KINDS = (
    "white",
    "mid-grey, as coloured text is",
    "dim: 50 levels above the tissue",
    "black on the brightest tissue",
    "white on the brightest tissue",
    "black in a white box",
    "blurred",
    "JPEG quality 30",
    "two letters",
    "Cyrillic, Greek, Arabic, Hebrew",
    "turned 90 degrees",
    "72 pixels high",
)


@dataclass(frozen=True)
class Drawn:
    frames: list[Grey]
    box: Rect
    ink: NDArray[np.float64]
    """How much of each pixel of `box` is letter, from 0 to 1."""


def draw(lung: list[Grey], kind: str, rng: np.random.Generator) -> Drawn:
    """One line on a still; on a cine, for one frame, for three, or from some frame to the end."""
    frames = np.stack(lung).astype(np.float32)
    _, height, width = frames.shape
    ink = _letters(kind, rng)
    while ink.shape[0] > height // 2 or ink.shape[1] > width - 10:
        ink = _letters(kind, rng)
    rows, columns = ink.shape
    x, y = rng.integers(width - columns), rng.integers(height - rows)
    if "brightest" in kind:
        sums = cv2.blur(frames[0], (columns, rows), anchor=(0, 0))[: height - rows, : width - columns]
        y, x = np.unravel_index(sums.argmax(), sums.shape)
    box = Rect(int(x), int(y), int(x + columns), int(y + rows))
    start = rng.integers(len(frames))
    shown = frames[start : start + rng.choice([1, 3, len(frames)])]
    if "box" in kind:
        shown[:, max(y - 2, 0) : box.y1 + 2, max(x - 2, 0) : box.x1 + 2] = 220
    under = shown[:, *box.slices]
    level = {"mid": 150, "dim": min(under.mean() + 50, 255), "bla": 0}.get(kind[:3], 240)
    under[:] = under * (1 - ink) + level * ink
    if kind == "blurred":
        frames = np.stack([cv2.GaussianBlur(frame, (0, 0), 0.8) for frame in frames])
    quality = [cv2.IMWRITE_JPEG_QUALITY, 30 if "JPEG" in kind else 90]
    coded = (cv2.imencode(".jpg", frame.astype(np.uint8), quality)[1] for frame in frames)
    return Drawn([np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE), np.uint8) for data in coded], box, ink)


def _letters(kind: str, rng: np.random.Generator) -> NDArray[np.float64]:
    words = OTHER_SCRIPTS if "Greek" in kind else ("Li", "Ng", "JK") if kind == "two letters" else LATIN
    face = rng.choice(FACES[:2] if "Greek" in kind else FACES)
    font = ImageFont.truetype(FONTS / f"{face}.ttf", 72 if "72" in kind else int(rng.choice(SIZES)))
    page = Image.new("L", (900, 120))
    ImageDraw.Draw(page).text((10, 10), str(rng.choice(words)), 255, font)
    return np.rot90(np.asarray(page.crop(page.getbbox())) / 255, int("turned" in kind))
