"""The audit as one self-contained page."""

import base64
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import TypeVar

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from lusdata.audit import flow
from lusdata.audit.cohort import unreviewed
from lusdata.audit.findings import TOPICS, Audit
from lusdata.audit.frames import FrameFiles
from lusdata.audit.identifiers import Identifiers
from lusdata.audit.labels import shape_fault
from lusdata.audit.manifests import Snapshot
from lusdata.audit.pictures import clip_pictures, picture_of
from lusdata.disk import write_durably
from lusdata.errors import LusError
from lusdata.manifests.schemas import ANNOTATIONS, CLIPS, FILES, FRAMES, REVIEWS, SIGNOFFS, SPLITS
from lusdata.manifests.table import Record
from lusdata.wording import count
from lusdata.workspace.cohort import NO_SPLIT, is_usable
from lusdata.workspace.exports import record_export
from lusdata.workspace.licences import terms_of
from lusdata.workspace.workspace import Workspace

MAX_PAIRS = 60
MAX_LABELLED_FRAMES = 120

_Item = TypeVar("_Item")


def check_page_path(path: Path, workspace: Workspace) -> None:
    """Refuse, before the long work, a page that cannot be written or would replace something else."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise LusError(f"{path} is not a name for a page. Give one that ends in .html.")
    if path.resolve().is_relative_to((workspace.root / "frames").resolve()):
        raise LusError(f"{path} is inside frames/, which holds frames alone. Write the page elsewhere.")
    if not os.access(next(folder for folder in path.absolute().parents if folder.exists()), os.W_OK):
        raise LusError(f"Cannot write {path}. Give --html a file in a folder that you can write to.")


def write_page(
    path: Path, audit: Audit, snapshot: Snapshot, files: FrameFiles, duplicates: pd.DataFrame, identifiers: Identifiers
) -> None:
    withhold = cache(identifiers.withhold)
    # Every value on its way to the page passes here, so that no column can bring an identifier in.
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: withhold(value) if type(value) is str else value,
    )
    environment.filters |= {"count": count, "number": "{:,}".format, "data_uri": _data_uri}
    clips = _clip_table(snapshot)
    cards = _cards(snapshot, clips, files, clip_pictures(snapshot, files, clips))
    pairs = duplicates.sort_values("similarity", ascending=False).head(MAX_PAIRS)
    pieces = environment.get_template("page.html.jinja").generate(
        audit=audit,
        topics=TOPICS,
        today=Markup(date.today().isoformat()),
        totals={
            "patient": clips["patient_id"].nunique(),
            "clip": len(clips),
            "frame": int(clips["n_frames"].sum()),
            "labelled frame": snapshot.read_or_empty(REVIEWS)["frame_id"].nunique(),
        },
        flow=flow.lay_out(snapshot.read_or_empty(FILES), clips),
        cohort=_cohort(clips),
        stewards=Counter(card["steward"] for card in cards.values() if card["steward"]),
        cards=cards,
        pairs=pairs[["clip_id", "other_clip_id", "similarity"]].to_numpy().tolist(),
        pair_count=len(duplicates),
        labelled=_labelled_frames(snapshot, files, cards),
        style=_inline("page.css"),
        script=_inline("page.js"),
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, map(str.encode, pieces))
    except OSError as error:
        raise LusError(
            f"Cannot write {path}: {error.strerror}. Give --html a file in a folder that you can write to."
        ) from error
    record_export(snapshot, kind="report", path=path, clip_ids=cards)


def _inline(name: str) -> dict[str, Markup]:
    """A file's text, and the hash by which the page's security policy allows it and nothing else."""
    text = package_files(__package__).joinpath(name).read_text(encoding="utf-8")
    return {"text": Markup(text), "sha256": Markup(base64.b64encode(hashlib.sha256(text.encode()).digest()).decode())}


def _data_uri(jpeg: bytes) -> Markup:
    return Markup(f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}")


def _clip_table(snapshot: Snapshot) -> pd.DataFrame:
    clips = snapshot.read_or_empty(CLIPS).merge(snapshot.read_or_empty(SPLITS)[["patient_id", "split"]], how="left")
    clips = clips.assign(destination=clips["split"].fillna(NO_SPLIT).where(is_usable(clips), flow.SET_ASIDE))
    return clips.sort_values(["source", "patient_id", "visit_order", "site", "clip_id"])


def _cohort(clips: pd.DataFrame) -> list[Record]:
    return [
        {
            "source": own["source"].iloc[0],
            "scanner": own["scanner"].iloc[0],
            "patients": own["patient_id"].nunique(),
            "clips": len(own),
            "frames": int(own["n_frames"].sum()),
            "licences": sorted({terms_of(None if pd.isna(one) else one).name for one in own["licence"].unique()}),
        }
        for _, own in clips.fillna({"scanner": "not recorded"}).groupby(["source", "scanner"])
    ]


def _cards(snapshot: Snapshot, clips: pd.DataFrame, files: FrameFiles, pictures: dict[str, bytes]) -> dict[str, Record]:
    unsigned = set(unreviewed(snapshot, files))
    stewards = dict(snapshot.read_or_empty(SIGNOFFS)[["clip_id", "steward"]].to_numpy().tolist())
    cards = {}
    for clip, destination in zip(CLIPS.records(clips), clips["destination"], strict=True):
        clip_id = clip["clip_id"]
        cards[clip_id] = clip | {
            "destination": destination,
            "picture": pictures.get(clip_id),
            "verified": clip_id in files.verified_clips,
            "steward": None if clip_id in unsigned or clip["excluded"] else stewards[clip_id],
            "masks_xyxy": [mask for mask in clip["masks_xyxy"] if mask and len(mask) == 4 and None not in mask],
        }
    return cards


def _labelled_frames(snapshot: Snapshot, files: FrameFiles, cards: dict[str, Record]) -> list[Record]:
    shapes = defaultdict(list)
    for shape in ANNOTATIONS.records(snapshot.read_or_empty(ANNOTATIONS)):
        if not shape_fault(shape["bbox"], shape["area"], shape["segmentation"]):
            shapes[shape["image_id"], shape["labeller"]].append(shape)
    frames = snapshot.read_or_empty(FRAMES).merge(snapshot.read_or_empty(REVIEWS))
    frames = frames[frames["clip_id"].isin([clip_id for clip_id, card in cards.items() if card["picture"]])]
    columns = ["clip_id", "frame_index", "frame_id", "path", "labeller", "labeller_kind"]
    return [
        {
            "clip_id": clip_id,
            "frame_index": index,
            "labeller": labeller,
            "kind": kind,
            "picture": picture_of(snapshot, files.plain, [path]),
            "shapes": shapes[frame_id, labeller],
        }
        for clip_id, index, frame_id, path, labeller, kind in _spread(frames[columns].to_numpy().tolist())
    ]


def _spread(items: Sequence[_Item]) -> list[_Item]:
    return [items[place] for place in np.linspace(0, len(items) - 1, min(len(items), MAX_LABELLED_FRAMES), dtype=int)]
