"""The audit as one self-contained HTML page, to be filed. It has a picture of every clip, and can be signed."""

import base64
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable
from datetime import date
from functools import cache
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd

from lusdata.advice import Advice, Option
from lusdata.audit.findings import TOPICS, Audit
from lusdata.audit.frames import FrameFiles
from lusdata.audit.identifiers import Identifiers
from lusdata.audit.labels import shape_fault
from lusdata.audit.manifests import Snapshot
from lusdata.audit.pictures import OverviewFile, clip_overviews, frame_picture
from lusdata.audit.readiness import is_settled, readiness
from lusdata.audit.steward import unreviewed
from lusdata.disk import write_durably
from lusdata.errors import LusError
from lusdata.manifests.schemas import ANNOTATIONS, CLIPS, FILES, FRAMES, LINKS, REVIEWS, SIGNOFFS, SPLITS
from lusdata.manifests.table import Record
from lusdata.wording import render_template
from lusdata.workspace.cohort import NO_SPLIT, count_by, is_usable
from lusdata.workspace.exports import recorded
from lusdata.workspace.labels import only_b_lines
from lusdata.workspace.licences import terms_of
from lusdata.workspace.signoff import ReviewState, ShownClip, page_code, shown_on
from lusdata.workspace.workspace import Workspace

MAX_PAIRS = 60
MAX_LABELLED_FRAMES = 120

_NAME_A_WRITABLE_FILE = Advice("Give {} a file in a folder that you can write to.", Option("html"))


def check_page_path(path: Path, workspace: Workspace) -> None:
    """Refuse, before the long work, a page that cannot be written or would replace something else."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise LusError(f"{path} is not a name for a page.", "Give one that ends in .html.")
    if path.resolve().is_relative_to((workspace.root / "frames").resolve()):
        raise LusError(f"{path} is inside frames/, which holds frames alone.", "Write the page elsewhere.")
    if not os.access(next(folder for folder in path.absolute().parents if folder.exists()), os.W_OK):
        raise LusError(f"Cannot write {path}.", _NAME_A_WRITABLE_FILE)


def write_page(
    path: Path, audit: Audit, snapshot: Snapshot, files: FrameFiles, duplicates: pd.DataFrame, identifiers: Identifiers
) -> None:
    """Write the page, and record it as an export, since it holds the clips' pixels."""
    clips = snapshot.read_or_empty(CLIPS).merge(snapshot.read_or_empty(SPLITS)[["patient_id", "split"]], how="left")
    clips = clips.assign(split=clips["split"].fillna(NO_SPLIT).where(is_usable(clips), "set aside"))
    cards = _clip_cards(snapshot, files, clips.sort_values(["source", "patient_id", "visit_order", "site", "clip_id"]))
    signable = _signable(cards, shown_on(path) if path.is_file() else {})
    pairs = duplicates.sort_values("similarity", ascending=False)[["clip_id", "other_clip_id", "similarity"]]
    settled = is_settled(duplicates, snapshot.read_or_empty(LINKS), snapshot.read_or_empty(SPLITS))
    unsigned, inputs = unreviewed(snapshot, files), snapshot.read_or_empty(FILES)
    summary = readiness(clips, unsigned, inputs, settled.count(False), audit.findings)
    from_manifests = {
        "portions": [[portion.clips, portion.text, portion.tone] for portion in summary.portions],
        "totals": {
            "patient": clips["patient_id"].nunique(),
            "clip": len(clips),
            "frame": int(clips["n_frames"].sum()),
            "labelled frame": snapshot.read_or_empty(REVIEWS)["frame_id"].nunique(),
        },
        "files": inputs["status"].value_counts().reset_index().to_numpy().tolist(),
        "splits": count_by(clips, "source", "split").to_dict("records"),
        "scanners": _scanner_rows(clips.fillna({"scanner": "not recorded"})),
        "pairs": [[cards[one], cards[other], similarity] for one, other, similarity in pairs.to_numpy()[:MAX_PAIRS]],
        "labelled": _labelled_frames(snapshot, files, [clip_id for clip_id, card in cards.items() if card["pictures"]]),
        "clips": list(cards.values()),
    }
    withhold = cache(identifiers.withhold)
    values = {name: _withheld(value, withhold) for name, value in from_manifests.items()}
    values |= {"audit": audit, "topics": TOPICS, "today": date.today(), "pair_count": len(pairs)}
    values |= {"signable": signable, "code": page_code(signable), "summary": summary}
    values |= {"style": _inlined("page.css"), "script": _inlined("page.js")}
    page = render_template(__package__, "page.html.jinja", values, {"base64": _base64})
    try:
        with recorded(snapshot, kind="report", path=path, clip_ids=cards):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_durably(path, page.encode())
    except OSError as error:
        raise LusError(f"Cannot write {path}: {error.strerror}.", _NAME_A_WRITABLE_FILE) from error


def _signable(cards: dict[str, Record], replaced: dict[str, ShownClip]) -> dict[str, ShownClip]:
    """Where each clip that can be signed stands. `replaced` is the same for the page that this one replaces.

    While that page has clips left to sign, it may be open in a browser, which does not show what has been added.
    """
    cards = {clip_id: card for clip_id, card in cards.items() if card["verified"] and card["pictures"]}
    seen = {clip_id for clip_id, clip in replaced.items() if clip.review is not ReviewState.ADDED}
    in_use = any(not cards[clip_id]["stewards"] for clip_id in seen & cards.keys())

    def review(clip_id: str) -> ReviewState:
        if cards[clip_id]["stewards"]:
            return ReviewState.SIGNED
        return ReviewState.ADDED if in_use and clip_id not in seen else ReviewState.UNREVIEWED

    return {clip_id: ShownClip(card["frames_sha256"], review(clip_id)) for clip_id, card in cards.items()}


def _withheld(value: object, withhold: Callable[[str], str]) -> object:
    """Withhold identifiers from all text in nested lists and rows, so that no column can bring one onto the page."""
    if isinstance(value, dict):
        return {name: _withheld(item, withhold) for name, item in value.items()}
    if isinstance(value, list):
        return [_withheld(item, withhold) for item in value]
    return withhold(value) if isinstance(value, str) else value


def _clip_cards(snapshot: Snapshot, files: FrameFiles, clips: pd.DataFrame) -> dict[str, Record]:
    """Each clip's row, with its pictures and the stewards whose sign-offs hold."""
    overviews = clip_overviews(snapshot, files, clips, OverviewFile.as_jpegs)
    unsigned = set(unreviewed(snapshot, files))
    stewards = defaultdict(list)
    for signoff in SIGNOFFS.records(snapshot.read_or_empty(SIGNOFFS)):
        stewards[signoff["clip_id"], signoff["frames_sha256"]].append(signoff["steward"])
    cards = {}
    for clip, split in zip(CLIPS.records(clips), clips["split"], strict=True):
        clip_id = clip["clip_id"]
        cards[clip_id] = clip | {
            "split": split,
            "pictures": overviews.get(clip_id, ()),
            "verified": clip_id in files.verified_clips,
            "stewards": [] if clip_id in unsigned else stewards[clip_id, clip["frames_sha256"]],
            "masks_xyxy": [mask for mask in clip["masks_xyxy"] if mask and len(mask) == 4 and None not in mask],
        }
    return cards


def _scanner_rows(clips: pd.DataFrame) -> list[object]:
    """The counts and the licences for each source and scanner."""
    licences = [
        sorted({terms_of(None if pd.isna(licence) else licence).name for licence in group.unique()})
        for _, group in clips.groupby(["source", "scanner"])["licence"]
    ]
    rows = count_by(clips, "source", "scanner").to_dict("records")
    return [row | {"licences": names} for row, names in zip(rows, licences, strict=True)]


def _labelled_frames(snapshot: Snapshot, files: FrameFiles, clip_ids: list[str]) -> list[Record]:
    """An even sample of these clips' reviewed frames, each with its picture and its labeller's B-lines."""
    frames = snapshot.read_or_empty(FRAMES).merge(snapshot.read_or_empty(REVIEWS))
    frames = frames[frames["clip_id"].isin(clip_ids)]
    frames = frames.iloc[np.linspace(0, len(frames) - 1, min(len(frames), MAX_LABELLED_FRAMES), dtype=int)]
    annotations, shapes = only_b_lines(snapshot.read_or_empty(ANNOTATIONS)), defaultdict(list)
    for shape in ANNOTATIONS.records(annotations[annotations["image_id"].isin(frames["frame_id"])]):
        if not shape_fault(shape["bbox"], shape["area"], shape["segmentation"]):
            shapes[shape["image_id"], shape["labeller"]].append(shape)
    rows = [frame | review for frame, review in zip(FRAMES.records(frames), REVIEWS.records(frames), strict=True)]
    for row in rows:
        row["picture"] = frame_picture(snapshot, files, row["path"])
        row["shapes"] = shapes[row["frame_id"], row["labeller"]]
    return rows


def _inlined(name: str) -> dict[str, str]:
    """A file's text, and the hash by which the page's security policy allows it and nothing else."""
    text = resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
    return {"text": text, "sha256": _base64(hashlib.sha256(text.encode()).digest())}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
