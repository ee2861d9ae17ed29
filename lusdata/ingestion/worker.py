"""The work on one file. Runs in a worker process, on this machine or a cluster's, and imports no manifest code."""

import errno
import hashlib
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce
from pathlib import Path

import cv2
import numpy as np
from pydantic import ValidationError

from lusdata.errors import DamagedFileError, InputRefusedError, LusError, UnsafeClipError
from lusdata.geometry import Rect
from lusdata.ingestion.inputs import stamp_of, unreadable
from lusdata.ingestion.receipts import (
    AREAS_AND_MASKS,
    AS_INGESTED,
    INGESTED,
    RECEIPT,
    SCRATCH,
    STAGING,
    Receipt,
    Task,
    Written,
)
from lusdata.ingestion.rules import Cleaning, screen_of
from lusdata.ingestion.writing import write_frames, write_raw_frames
from lusdata.manifests.frames import clip_id_of
from lusdata.preprocess.frames import encode_png, erased
from lusdata.preprocess.prepare import prepare
from lusdata.preprocess.text import ocr
from lusdata.sources.archives import extract_member
from lusdata.sources.clip import Clip, Mode
from lusdata.sources.reader import open_clip

_STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def process_file(task: Task) -> Receipt:
    """Hash, decode, clean and stage one input. Raises only for a fault that every input would meet."""
    cv2.setNumThreads(1)
    item, sha256 = task.item, None
    with tempfile.TemporaryDirectory(dir=task.root / SCRATCH) as name:
        scratch = Path(name)
        try:
            path = extract_member(item.path, item.member, scratch) if item.member else item.path
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            if task.release is None and sha256 in _ingested(task.root, task.job):
                return Receipt("duplicate", sha256)
            if task.for_model and (earlier := _as_ingested(task.root, task.job).get(sha256)):
                task = replace(task, release=Cleaning(earlier[0]), erase=earlier[1])
            staged = task.root / STAGING / sha256
            with suppress(FileNotFoundError, ValidationError):
                return RECEIPT.validate_json((staged / "receipt.json").read_bytes())
            (result := scratch / "result").mkdir()
            receipt = _stage(task, open_clip(path), sha256, result)
            if not item.member and stamp_of(path.stat()) != item.stamp:
                return Receipt("failed", reason="changed while it was being read")
            (result / "receipt.json").write_bytes(RECEIPT.dump_json(receipt))
            _publish(result, staged)
        except InputRefusedError as refusal:
            return Receipt.refusing(refusal, sha256)
        except OSError as error:
            if error.errno in _STORAGE_ERRORS or str(error.filename).startswith(str(task.root / STAGING)):
                raise
            _require_text_model()
            return Receipt.refusing(unreadable(error))
        except Exception as error:
            _require_text_model()
            return Receipt.refusing(DamagedFileError("could not be processed", repr(error)), sha256)
    return receipt


@lru_cache(maxsize=1)
def _ingested(root: Path, job: str) -> frozenset[str]:
    return frozenset((root / INGESTED).read_text().split())


@lru_cache(maxsize=1)
def _as_ingested(root: Path, job: str) -> dict[str, tuple[Rect, tuple[Rect, ...]]]:
    return AREAS_AND_MASKS.validate_json((root / AS_INGESTED).read_bytes())


def _require_text_model() -> None:
    """Before a file is blamed for an error, see that both text networks work on a picture that cannot be at fault."""
    plain = np.zeros((ocr.STRIDE, ocr.STRIDE), np.uint8)
    try:
        ocr.detect(plain, zoom=1)
        ocr.read(plain)
    except LusError:
        raise
    except Exception as error:
        raise LusError(
            f"The text model, which finds burned-in names, cannot be loaded ({error}). Reinstall it: "
            "pip install --force-reinstall onnxruntime 'rapidocr>=3.10,<3.11'"
        ) from error


def _stage(task: Task, clip: Clip, sha256: str, folder: Path) -> Receipt:
    cleaning = task.release or task.rules.get(screen_of(clip.header), Cleaning())
    subject = clip.subject
    if task.for_model and clip.header.mode != Mode.B_MODE:
        return Receipt("skipped", sha256, f"not B-mode but {clip.header.mode}", header=clip.header, subject=subject)
    try:
        prepared = prepare(
            clip.frames,
            region=clip.header.region,
            identifiers=[text for text in (*subject.name.split("^"), subject.patient_id) if text],
            area=cleaning.area,
            masks=cleaning.masks,
            reviewed=task.release is not None,
        )
        clean = erased(prepared.frames(), task.erase)
        frames = write_raw_frames(clean, folder) if task.for_model else write_frames(clean, clip_id_of(sha256), folder)
    except UnsafeClipError as unsafe:
        (folder / "held.png").write_bytes(encode_png(reduce(np.maximum, clip.frames())))
        return Receipt("held", sha256, unsafe.reason, unsafe.detail, clip.header, subject)
    masks = tuple(dict.fromkeys((*prepared.masks, *task.erase)))
    written = Written(prepared.area, prepared.placement, masks, frames)
    return Receipt("ingested", sha256, header=clip.header, subject=subject, written=written)


def _publish(result: Path, staged: Path) -> None:
    try:
        result.rename(staged)
    except OSError as error:
        # Another worker has staged a byte-identical file.
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
