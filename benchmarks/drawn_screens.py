"""Set real lung clips into invented scanner screens that are full of labels, as videos and as JPEG cines.

A layout follows from its seed. As in a hospital's export, several clips share each layout, each with another patient's
name, other settings and a clock that runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from string import ascii_uppercase

import cv2
import numpy as np
import simplejpeg
from drawn_text import FACES, FONTS
from PIL import Image, ImageDraw, ImageFont
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, UltrasoundMultiFrameImageStorage, generate_uid

from lusdata.geometry import Rect
from lusdata.sources.clip import GreyOrRgb
from lusdata.sources.reader import open_as_declared

SIZES = (800, 600), (1024, 768), (1280, 720), (1280, 960), (1920, 1080)
SETTINGS = (
    "Gn",
    "DR",
    "FR",
    "Frq",
    "Map",
    "AO%",
    "Depth",
    "MI",
    "TIs",
    "TIb",
    "Pers",
    "SRI",
    "Zoom",
    "THI",
    "Res",
    "PWR",
)
BUTTONS = "Freeze", "Store", "Measure", "Annotate", "Dual", "Review", "Patient", "End exam"
RATE_HZ = 25


@dataclass(frozen=True)
class Layout:
    screen: Rect
    scan: Rect
    region: Rect
    """What a cine's header declares. Like many real ones, it takes in the labels on both sides of the scan."""
    font: ImageFont.FreeTypeFont
    ink: tuple[int, ...]
    banner: tuple[int, ...]
    settings: tuple[str, ...]


def layout(seed: int, number: int) -> Layout:
    rng = np.random.default_rng([seed, number])
    width, height = SIZES[number % len(SIZES)]
    top, bottom = int(height * rng.uniform(0.11, 0.15)), int(height * rng.uniform(0.86, 0.9))
    half = int(min(width * rng.uniform(0.3, 0.35), 0.65 * (bottom - top)))
    font = FONTS / f"{rng.choice(FACES)}.ttf"
    return Layout(
        screen=Rect(0, 0, width, height),
        scan=Rect(width // 2 - half, top, width // 2 + half, bottom),
        region=Rect(4, top, width - 4, bottom),
        font=ImageFont.truetype(font, int(height / rng.uniform(42, 56))),
        ink=tuple(rng.integers(170, 256, 3).tolist()),
        banner=tuple(rng.integers(0, 90, 3).tolist()),
        settings=tuple(rng.permutation(SETTINGS)[: rng.integers(12, len(SETTINGS) + 1)]),
    )


def labelled_screen(layout: Layout, name: str, rng: np.random.Generator) -> Image.Image:
    """A banner, two columns of settings, a grey scale, a ruler, a marker and a row of buttons: about 35 labels."""
    (_, _, width, height), scan, line = layout.screen, layout.scan, int(1.5 * layout.font.size)
    screen = Image.new("RGB", (width, height))
    pen = ImageDraw.Draw(screen)

    def write(x: float, y: float, text: str) -> None:
        pen.text((x, y), text, layout.ink, layout.font)

    pen.rectangle((0, 0, width, 2 * line + 6), layout.banner)
    write(10, 4, f"{name}  ID {rng.integers(10**7, 10**8)}")
    write(10, 4 + line, f"{rng.integers(1, 29):02}/{rng.integers(1, 13):02}/19{rng.integers(30, 99)}")
    write(0.45 * width, 4, "General Hospital")
    write(0.45 * width, 4 + line, "C5-2  Lung")
    for number, setting in enumerate(layout.settings):
        row, column = divmod(number, 2)
        write(scan.x1 + 2.2 * line if column else 10, scan.y0 + (row + 1) * line, f"{setting} {rng.integers(1, 99)}")
    for level in range(8 * line):
        pen.line((12, scan.y1 - level - 1, 12 + line // 2, scan.y1 - level - 1), (255 * level // (8 * line),) * 3)
    for depth, y in enumerate(range(scan.y0, scan.y1 - line, scan.height // 12)):
        pen.line((scan.x1 + 4, y, scan.x1 + 10, y), layout.ink, 2)
        if depth % 2:
            write(scan.x1 + 14, y - line / 3, str(depth))
    pen.ellipse((scan.x0 - line, scan.y0, scan.x0 - line // 3, scan.y0 + 2 * line // 3), (0, 170, 255))
    for number, button in enumerate(BUTTONS):
        left = number * width / len(BUTTONS)
        pen.rectangle((left + 3, height - 2 * line, left + width / len(BUTTONS) - 3, height - 4), layout.banner)
        write(left + 8, height - 1.6 * line, button)
    return screen


def screen_frames(clip: Path, layout: Layout, name: str, rng: np.random.Generator) -> Iterator[GreyOrRgb]:
    labelled, started = labelled_screen(layout, name, rng), datetime(2021, 3, 4, 9) + timedelta(hours=rng.uniform(0, 8))
    for index, lung in enumerate(open_as_declared(clip).frames()):
        screen = labelled.copy()
        clock = f"{started + timedelta(seconds=index / RATE_HZ):%d/%m/%Y %H:%M:%S}"
        ImageDraw.Draw(screen).text((0.72 * screen.width, 4), clock, layout.ink, layout.font)
        size = layout.scan.width, layout.scan.height
        screen.paste(Image.fromarray(cv2.resize(lung, size, interpolation=cv2.INTER_CUBIC)), layout.scan[:2])
        yield np.asarray(screen)


def write_video(path: Path, frames: Iterator[GreyOrRgb], layout: Layout) -> None:
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), RATE_HZ, layout.screen[2:])
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()


def write_cine(path: Path, frames: Iterator[GreyOrRgb], layout: Layout, name: str) -> None:
    encoded = [simplejpeg.encode_jpeg(frame, 90, colorsubsampling="422") for frame in frames]
    region, cine = Dataset(), Dataset()
    region.RegionSpatialFormat = region.RegionDataType = 1
    region.RegionLocationMinX0, region.RegionLocationMinY0 = layout.region[:2]
    region.RegionLocationMaxX1, region.RegionLocationMaxY1 = layout.region.x1 - 1, layout.region.y1 - 1
    cine.file_meta = FileMetaDataset()
    cine.file_meta.TransferSyntaxUID, cine.SOPClassUID = JPEGBaseline8Bit, UltrasoundMultiFrameImageStorage
    cine.SOPInstanceUID, cine.Modality = generate_uid(entropy_srcs=[name]), "US"
    cine.PatientName, cine.PatientID, cine.SequenceOfUltrasoundRegions = name.replace(", ", "^"), name[:6], [region]
    cine.Columns, cine.Rows = layout.screen[2:]
    cine.SamplesPerPixel, cine.PlanarConfiguration, cine.PhotometricInterpretation = 3, 0, "YBR_FULL_422"
    cine.BitsAllocated, cine.BitsStored, cine.HighBit, cine.PixelRepresentation = 8, 8, 7, 0
    cine.NumberOfFrames, cine.FrameTime, cine.PixelData = len(encoded), 1000 / RATE_HZ, encapsulate(encoded)
    cine.save_as(path, enforce_file_format=True)


def write_screens(clips: Sequence[Path], folder: Path, *, as_cines: bool, seed: int) -> Path:
    """Fill a new folder with one file for each clip. They take turns at one layout of each size."""
    folder.mkdir()
    for number, clip in enumerate(clips):
        rng, chosen = np.random.default_rng([seed, number, 1]), layout(seed, number % len(SIZES))
        name = ", ".join("".join(rng.choice(list(ascii_uppercase), 7)) for _ in range(2))
        frames = screen_frames(clip, chosen, name, rng)
        if as_cines:
            write_cine(folder / f"{number}.dcm", frames, chosen, name)
        else:
            write_video(folder / f"{number}.mp4", frames, chosen)
    return folder
