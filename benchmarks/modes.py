"""How often the mode is told rightly from the pixels: python benchmarks/modes.py DATA

DATA holds POCUS and COVID-BLUES. Their clips are all B-mode, whole and as single frames. The other screens are put
together from them: M-mode from one beam over time, and two panes from two frames. The spectral traces are drawn.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from lusdata.geometry import Grey, Rect
from lusdata.sources.clip import Clip, Header, Mode, to_grey
from lusdata.sources.modes import ModeWatcher
from lusdata.sources.reader import open_as_declared


def mode_of(frames: list[Grey]) -> Mode:
    height, width = frames[0].shape
    return ModeWatcher(Clip(Header(width, height, "video"), lambda: iter(frames))).header().mode


def screen(*panes: tuple[Grey, Rect]) -> Grey:
    """The panes under a banner and beside settings, saved as JPEG."""
    picture = np.zeros((600, 800), np.uint8)
    picture[:40] = 50
    for row, text in enumerate(["DOE, Jane  H4471", "", "Lung", "C5-2", "Gn 54", "MI 0.7"]):
        cv2.putText(picture, text, (4, 24 + 20 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 230)
    for pane, rect in panes:
        picture[rect.slices] = cv2.resize(pane, (rect.width, rect.height))
    return cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_GRAYSCALE)


def spectrum(rng: np.random.Generator) -> Grey:
    phase = np.linspace(0, rng.uniform(3.5, 8), 680) % 1
    floor = rng.uniform(0.1, 0.5)
    envelope = floor + (1 - floor) * np.exp(-(((phase - 0.3) / rng.uniform(0.08, 0.2)) ** 2))
    grain = cv2.resize(rng.rayleigh(rng.uniform(40, 110), (60, 340)), (680, 240))
    return (grain * (np.linspace(1, 0, 240)[:, None] < envelope)).clip(0, 255).astype(np.uint8)


def screens_from(frames: list[Grey], other: Grey, rng: np.random.Generator) -> Iterator[tuple[str, list[Grey]]]:
    first, whole = frames[0], Rect(80, 70, 760, 560)
    reference, strip = (first, Rect(290, 60, 530, 290)), Rect(80, 320, 760, 560)
    beam = cv2.resize(np.stack([frame[:, frame.shape[1] // 2] for frame in frames], axis=1), (1020, 490))
    beam = (beam + rng.normal(0, 2, beam.shape)).clip(0, 255).astype(np.uint8)
    times = range(0, 340, 20)
    swept = (np.hstack([beam[:, 680 : 680 + at], np.zeros((490, 8), np.uint8), beam[:, at + 8 : 680]]) for at in times)
    yield "B-mode on a screen", [screen((first, whole))]
    yield "M-mode video, sweeping", [screen((pane, whole)) for pane in swept]
    yield "M-mode video, scrolling", [screen((beam[:, at : at + 680], whole)) for at in times]
    yield "M-mode still, under a picture", [screen(reference, (beam[:, :680], strip))]
    yield "M-mode still, alone", [screen((beam[:, :680], whole))]
    yield "Spectrum under a picture", [screen(reference, (spectrum(rng), strip))]
    yield "Spectrum alone", [screen((spectrum(rng), strip))]
    yield "Two panes, apart", [screen((first, Rect(70, 120, 415, 480)), (other, Rect(435, 120, 780, 480)))]
    yield "Two panes, touching", [screen((first, Rect(70, 120, 425, 480)), (other, Rect(425, 120, 780, 480)))]


def main(data: Path, step: int = 1) -> None:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    found: defaultdict[str, Counter[str]] = defaultdict(Counter)
    paths = sorted([*data.glob("pocus/pocus_*/**/*.*"), *data.glob("covid_blues/*/*.mp4")])
    for number, path in enumerate(paths[::step]):
        watcher = ModeWatcher(open_as_declared(path))
        frames = [to_grey(picture) for picture in watcher.pictures()]
        found["Real clip"][watcher.header().mode] += 1
        found["Real frame"].update(mode_of([frame]) for frame in islice(frames, 0, None, 10))
        if len(frames) > 30 and number % 3 == 0:
            for kind, made in screens_from(frames[:120], frames[-1][:, ::-1], rng):
                found[kind][mode_of(made)] += 1
    for kind, modes in found.items():
        print(f"{kind:32}{modes.total():6}  ", ", ".join(f"{mode} {count}" for mode, count in modes.most_common()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
