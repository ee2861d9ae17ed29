"""Measure what text removal leaves of the text, and what it takes of the tissue.

    python benchmarks/text_removal.py DATA [--cohort DIR] [--only PART] [--every N]

DATA holds scanners/, scanners_regions.json, pocus/ and covid_blues/. DIR holds dicom/ and a truth.json that gives
each file's `lung`, `text` and `typed` rectangles. The exit status is 1 if a target is missed.
"""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from drawn_marks import MARKS, mark
from drawn_text import KINDS, draw
from numpy.typing import NDArray

from lusdata.errors import UnsafeClipError
from lusdata.geometry import Grey, Rect
from lusdata.preprocess.prepare import Prepared, prepare
from lusdata.preprocess.rects import clipped, whole
from lusdata.sources.clip import to_grey
from lusdata.sources.reader import open_as_declared

LABELS = Path(__file__).parent / "labels"
MOST_TISSUE = 0.01
LEAST_TISSUE_LEVEL = 8
LEAST_INK_CONTRAST = 24
DRAWN_PER_KIND = 60


@dataclass
class Row:
    """A line of the printed table, and whether it meets its target."""

    what: str
    result: str
    met: bool = True


@dataclass
class Cleaned:
    """What preparing a clip kept and lost, in source pixels."""

    brightest: Grey
    lost: NDArray[np.bool_]
    """The source pixels that were cropped away or erased."""
    area: Rect

    def shows_ink(self, box: Rect) -> bool:
        left = self.brightest[box.slices][~self.lost[box.slices]]
        return bool(left.size and np.ptp(left) >= LEAST_INK_CONTRAST)

    def lost_share(self, within: Rect, text: Iterable[Rect] = (), least_level: int = 0) -> float:
        tissue = np.zeros_like(self.lost)
        tissue[within.slices] = self.brightest[within.slices] >= least_level
        total = np.count_nonzero(tissue)
        for box in text:
            tissue[box.slices] = False
        return float(np.count_nonzero(tissue & self.lost) / max(total, 1))


def lost_pixels(prepared: Prepared, source: Grey) -> NDArray[np.bool_]:
    lost = np.ones(source.shape, bool)
    lost[prepared.area.slices] = False
    for mask in prepared.masks:
        ends = np.rint(prepared.placement.to_source([mask[:2], mask[2:]])).astype(int).ravel()
        lost[clipped(Rect(*ends.tolist()), whole(source)).slices] = True
    return lost


def clean(path: Path) -> Cleaned:
    clip = open_as_declared(path)
    pictures = list(clip.pictures())
    frames = [to_grey(picture) for picture in pictures]
    try:
        prepared = prepare(lambda: iter(pictures), region=clip.header.region)
    except UnsafeClipError as error:
        sys.exit(f"{path} was held: {error}")
    return Cleaned(np.max(frames, axis=0), lost_pixels(prepared, frames[0]), prepared.area)


def text_row(what: str, left: list[bool]) -> Row:
    return Row(f"{what}: identifying rectangles with any ink left", f"{sum(left)} of {len(left)}", not any(left))


def tissue_row(what: str, shares: dict[str, float]) -> Row:
    worst = max(shares, key=lambda name: shares[name])
    touched = sum(share > 0 for share in shares.values())
    result = f"{touched} of {len(shares)}; worst {shares[worst]:.2%}" + (f" ({worst})" if touched else "")
    return Row(f"{what}: files that lose any tissue", result, shares[worst] <= MOST_TISSUE)


def scanners(data: Path) -> Iterator[Row]:
    left, shares = [], {}
    for name, known in json.loads((data / "scanners_regions.json").read_text()).items():
        cleaned, text = clean(data / "scanners" / name), [Rect(*box) for box in known["text"]]
        left += [cleaned.shows_ink(box) for box in text]
        if known["tissue"]:
            shares[name] = cleaned.lost_share(Rect(*known["tissue"]), text)
    yield text_row("Scanners", left)
    yield tissue_row("Scanners", shares)


def lung_files(data: Path, name: str) -> list[Path]:
    return sorted(path for path in (data / name).glob("*/**/*") if path.is_file())


def lungs(data: Path, every: int) -> Iterator[Row]:
    for name in ("pocus", "covid_blues"):
        coco = json.loads((LABELS / f"{name}.json").read_text())
        files = {image["id"]: data / name / image["file_name"] for image in coco["images"]}
        shares, cut = {}, []
        for path in lung_files(data, name)[::every]:
            cleaned = clean(path)
            shares[path.name] = cleaned.lost_share(whole(cleaned.brightest), least_level=LEAST_TISSUE_LEVEL)
            for x, y, width, height in (a["bbox"] for a in coco["annotations"] if files[a["image_id"]] == path):
                box = Rect(int(x), int(y), int(x + width), int(y + height))
                cut.append(cleaned.area.intersect(box) != box)
        yield tissue_row(name, shares)
        yield Row(f"{name}: B-line outlines cut by the area", f"{sum(cut)} of {len(cut)}", not any(cut))


def cohort(folder: Path, every: int) -> Iterator[Row]:
    left, shares = [], {}
    for name, known in list(json.loads((folder / "truth.json").read_text())["files"].items())[::every]:
        cleaned = clean(folder / "dicom" / name)
        text = [Rect(*box) for box in [*known["text"], known["typed"]] if box]
        left += [cleaned.shows_ink(box) for box in text]
        shares[name] = cleaned.lost_share(Rect(*known["lung"]), text)
    yield text_row("Cohort", left)
    yield tissue_row("Cohort", shares)


@cache
def short_clips(data: Path) -> list[list[Grey]]:
    paths = lung_files(data, "pocus") + lung_files(data, "covid_blues")[::6]
    starts = (list(islice(open_as_declared(path).frames(), 20)) for path in paths)
    clips = [frames[8:] or frames[:1] for frames in starts]
    return [clip for clip in clips if 300 < len(clip[0]) < 1000]


def draws(data: Path, every: int, seed: int, number: int) -> Iterator[tuple[list[Grey], np.random.Generator]]:
    """The lung for each case of one kind, with the generator that draws on it. Half are stills and half are cines."""
    clips = short_clips(data)
    cines = [clip for clip in clips if len(clip) > 1]
    for index in range(0, DRAWN_PER_KIND, every):
        rng = np.random.default_rng([seed, number, index])
        yield cines[rng.integers(len(cines))] if index % 2 else clips[rng.integers(len(clips))][:1], rng


def drawn(data: Path, every: int, seed: int) -> Iterator[Row]:
    """A line counts as erased when 99% of its ink is."""
    for number, kind in enumerate(KINDS):
        erased, beyond = [], []
        for lung, rng in draws(data, every, seed, number):
            case = draw(lung, kind, rng)
            lost = lost_pixels(prepare(partial(iter, case.frames), reviewed=True), to_grey(case.frames[0]))
            erased.append(np.average(lost[case.box.slices], weights=case.ink) >= 0.99)
            lost[case.box.slices] = False
            beyond.append(np.mean(lost[whole(lung[0]).slices] & (np.max(lung, axis=0) >= LEAST_TISSUE_LEVEL)))
        result = f"{sum(erased)} of {len(erased)} erased; median {np.median(beyond):.1%} of the picture besides"
        yield Row(f"Drawn text, {kind}", result)


def marks(data: Path, every: int, seed: int) -> Iterator[Row]:
    for number, kind in enumerate(MARKS, start=len(KINDS)):
        shares = []
        for lung, rng in draws(data, every, seed, number):
            case = mark(lung, kind, rng)
            prepared = prepare(partial(iter, case.frames), reviewed=True)
            brightest = np.max([to_grey(frame) for frame in case.frames], axis=0)
            lost = lost_pixels(prepared, brightest)[case.scan.slices]
            shares.append(lost[brightest[case.scan.slices] >= LEAST_TISSUE_LEVEL].mean())
        kept = sum(share <= MOST_TISSUE for share in shares)
        yield Row(f"No text, {kind}", f"{kept} of {len(shares)} lose at most 1% of tissue; worst {max(shares):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cohort", type=Path)
    parser.add_argument("--only", choices=["scanners", "lungs", "cohort", "drawn", "marks"])
    parser.add_argument("--every", type=int, default=1, help="take every Nth clip, for a quick look")
    parser.add_argument("--seed", type=int, default=1, help="of the drawn cases; the thresholds were set on seed 0")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    parts = {
        "scanners": scanners(options.data),
        "lungs": lungs(options.data, options.every),
        "cohort": cohort(options.cohort, options.every) if options.cohort else iter(()),
        "drawn": drawn(options.data, options.every, options.seed),
        "marks": marks(options.data, options.every, options.seed),
    }
    print("| Measure | Result |\n|---|---|")
    met = True
    for name, rows in parts.items():
        for row in rows if options.only in (None, name) else ():
            print(f"| {row.what} | {row.result}{'' if row.met else ' **misses the target**'} |", flush=True)
            met &= row.met
    sys.exit(not met)


if __name__ == "__main__":
    main()
