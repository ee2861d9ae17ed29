"""The layout of the diagram that follows files to the frames in each split. A band's width counts files."""

from dataclasses import dataclass

import pandas as pd

from lusdata.manifests.schemas import FileStatus
from lusdata.wording import count
from lusdata.workspace.cohort import NO_SPLIT, SIDES

NODE_WIDTH = 10
_COLUMNS_X = (0, 215, 500, 820)
_BANDS_HEIGHT = 230
_LABEL_HEIGHT = 38
_GAP = 10
_MAX_SOURCES = 5
SET_ASIDE = "set aside"


@dataclass
class Node:
    name: str
    detail: str
    tone: str
    x: float
    y: float
    height: float
    taken_in: float = 0
    given_out: float = 0


@dataclass(frozen=True)
class Band:
    path: str
    tone: str
    title: str


@dataclass(frozen=True)
class Flow:
    nodes: list[Node]
    bands: list[Band]
    height: float


def lay_out(files: pd.DataFrame, clips: pd.DataFrame) -> Flow:
    """`clips` has a column `destination`: a split, `NO_SPLIT` or `SET_ASIDE`."""
    largest = clips["source"].value_counts().index[:_MAX_SOURCES]
    clips = clips.assign(source=clips["source"].where(clips["source"].isin(largest), "other sources"))
    statuses = files["status"].value_counts()
    scale = _BANDS_HEIGHT / max(len(files), len(clips), 1)
    destinations = [name for name in (*SIDES, NO_SPLIT, SET_ASIDE) if (clips["destination"] == name).any()]
    columns = (
        [("files seen", len(files), count(len(files), "file"), "plain")],
        [(name, statuses[name], count(statuses[name], "file"), name) for name in FileStatus if name in statuses],
        [(str(name), len(own), _size(own), "plain") for name, own in clips.groupby("source")],
        [
            (name, len(own := clips[clips["destination"] == name]), _size(own), name.replace(" ", "-"))
            for name in destinations
        ],
    )
    nodes: dict[tuple[int, str], Node] = {}
    height = 0.0
    for place, column in enumerate(columns):
        y = 0.0
        for name, size, detail, tone in column:
            nodes[place, name] = Node(name, detail, tone, _COLUMNS_X[place], y, max(size * scale, 1.5))
            y += max(size * scale, _LABEL_HEIGHT) + _GAP
        height = max(height, y)
    pairs = clips.groupby(["source", "destination"]).size()
    steps = [
        *((0, "files seen", name, size) for name, size, _, _ in columns[1]),
        *((1, "ingested", name, size) for name, size, _, _ in columns[2]),
        *((2, name, to, pairs.get((name, to), 0)) for name, _, _, _ in columns[2] for to in destinations),
    ]
    bands = [
        _band(nodes[place, start], nodes[place + 1, end], size, size * scale)
        for place, start, end, size in steps
        if size and (place, start) in nodes
    ]
    return Flow(list(nodes.values()), bands, height)


def _band(start: Node, end: Node, files: int, width: float) -> Band:
    x0, x1, y0, y1 = start.x + NODE_WIDTH, end.x, start.y + start.given_out, end.y + end.taken_in
    start.given_out += width
    end.taken_in += width
    middle, drawn = (x0 + x1) / 2, max(width, 1.5)
    path = (
        f"M{x0},{y0:.1f} C{middle},{y0:.1f} {middle},{y1:.1f} {x1},{y1:.1f} v{drawn:.1f} "
        f"C{middle},{y1 + drawn:.1f} {middle},{y0 + drawn:.1f} {x0},{y0 + drawn:.1f}Z"
    )
    return Band(path, end.tone, f"{start.name} to {end.name}: {count(files, 'file')}")


def _size(clips: pd.DataFrame) -> str:
    sizes = {"patient": clips["patient_id"].nunique(), "clip": len(clips), "frame": clips["n_frames"].sum()}
    return " · ".join(count(number, noun) for noun, number in sizes.items())
