"""The work on one file: hash, decode and clean it, and hand its frames on. This runs in a worker process."""

import errno
import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import cv2
from pydantic import ValidationError

from lusdata.disk import file_sha256, patiently, remove
from lusdata.errors import DamagedFileError, InputRefusedError, LusError, UnsafeClipError, WorkerSetupError
from lusdata.geometry import Grey
from lusdata.ingestion.inputs import stamp_of, unreadable
from lusdata.ingestion.tasks import (
    CHANGED_MEANWHILE,
    HELD_PICTURE,
    KNOWN_HASHES,
    RESULT,
    RESULT_JSON,
    SCRATCH,
    Cleaning,
    FileResult,
    FileTask,
    PreparedClip,
    StagedFrames,
    screen_of,
)
from lusdata.manifests.frames import clip_id_of, frame_path
from lusdata.manifests.schemas import FileStatus
from lusdata.preprocess.fingerprint import Fingerprinter
from lusdata.preprocess.frames import brightest_of, encode_png, erased, is_blank
from lusdata.preprocess.overview import Overview
from lusdata.preprocess.prepare import Prepared, prepare
from lusdata.preprocess.text import ocr
from lusdata.sources.archives import extract_member
from lusdata.sources.clip import Clip
from lusdata.sources.modes import ModeWatcher
from lusdata.sources.reader import open_as_declared

_STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def process_file(task: FileTask) -> FileResult:
    """Stage one input's results under its hash. Raises only for a fault that every input would meet."""
    cv2.setNumThreads(1)
    item, sha256 = task.item, None
    # Windows cannot delete a file that a virus scanner has open. The job clears this folder when it ends.
    with tempfile.TemporaryDirectory(dir=task.staging / SCRATCH, ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        try:
            path = extract_member(item.path, item.member, scratch) if item.member else item.path
            sha256 = file_sha256(path)
            if task.release is None and sha256 in _known_hashes(task.staging, task.job):
                return FileResult(FileStatus.DUPLICATE, sha256)
            if (staged := task.staging / sha256).exists():
                with suppress(FileNotFoundError, ValidationError):
                    return RESULT_JSON.validate_json((staged / RESULT).read_bytes())
                remove(staged)
            (folder := scratch / "result").mkdir()
            result = _process_clip(task, open_as_declared(path), sha256, folder)
            if not item.member and stamp_of(path.stat()) != item.stamp:
                return CHANGED_MEANWHILE
            (folder / RESULT).write_bytes(RESULT_JSON.dump_json(result))
            _publish(folder, staged)
        except InputRefusedError as refusal:
            return FileResult.refusing(refusal, sha256)
        except WorkerSetupError:
            raise
        except OSError as error:
            if error.errno in _STORAGE_ERRORS or str(error.filename).startswith(str(task.staging)):
                raise
            _require_text_model()
            return FileResult.refusing(unreadable(error))
        except Exception as error:
            _require_text_model()
            return FileResult.refusing(DamagedFileError("could not be processed", repr(error)), sha256)
    return result


def _process_clip(task: FileTask, clip: Clip, sha256: str, folder: Path) -> FileResult:
    header, subject, consumer = clip.header, clip.subject, task.consumer
    if consumer and not consumer.wants(header):
        return FileResult(FileStatus.PREDICTED, sha256, header=header, subject=subject)
    cleaning = task.release or task.rules.get(screen_of(header), Cleaning())
    watcher = ModeWatcher(clip)
    found: Prepared | UnsafeClipError
    try:
        found = prepare(
            watcher.pictures,
            region=header.region,
            pixel_aspect=task.placement.pixel_aspect if task.placement else header.pixel_aspect,
            identifiers=[text for text in (*subject.name.split("^"), subject.patient_id) if text],
            area=cleaning.area,
            masks=cleaning.masks,
            reviewed=task.release is not None,
        )
    except UnsafeClipError as unsafe:
        found = unsafe
    header = watcher.header()
    if consumer and not consumer.wants(header):
        return FileResult(FileStatus.PREDICTED, sha256, header=header, subject=subject)
    if isinstance(found, UnsafeClipError):
        (folder / HELD_PICTURE).write_bytes(encode_png(brightest_of(clip.frames())))
        return FileResult(FileStatus.HELD, sha256, found.reason, found.detail, header, subject)

    def frames() -> Iterator[Grey]:
        return erased(found.frames(), task.erase)

    masks = tuple(dict.fromkeys((*found.masks, *task.erase)))
    prepared = PreparedClip(
        sha256, header.width, header.height, header.frame_rate_hz, found.area, found.placement, masks, header.probe
    )
    if consumer:
        consumer(prepared, frames, folder)
        return FileResult(FileStatus.PREDICTED, sha256, header=header, subject=subject, prepared=prepared)
    written = write_frames(frames(), clip_id_of(sha256), folder)
    return FileResult(FileStatus.INGESTED, sha256, header=header, subject=subject, prepared=prepared, frames=written)


def write_frames(frames: Iterable[Grey], clip_id: str, folder: Path) -> StagedFrames:
    """Fill `folder`/frames/, and for a cine write its overview as `folder`/overview.png."""
    (frames_folder := folder / "frames").mkdir()
    hashes, blank = [], []
    fingerprinter, overview = Fingerprinter(), Overview()
    for index, frame in enumerate(frames):
        png = encode_png(frame)
        (frames_folder / frame_path(clip_id, index).rpartition("/")[2]).write_bytes(png)
        hashes.append(hashlib.sha256(png).hexdigest())
        blank.append(is_blank(frame))
        fingerprinter.add(frame, blank=blank[-1])
        overview.add(frame)
    if not hashes:
        raise DamagedFileError("holds no frames")
    if len(hashes) > 1:
        (folder / "overview.png").write_bytes(overview.png())
    return StagedFrames(tuple(hashes), tuple(blank), fingerprinter.result())


@lru_cache(maxsize=1)
def _known_hashes(staging: Path, job: str) -> frozenset[str]:
    return frozenset((staging / KNOWN_HASHES).read_text().split())


def _require_text_model() -> None:
    """Before a file is blamed for an error, see that the text networks are not at fault."""
    try:
        ocr.check_networks()
    except LusError:
        raise
    except Exception as error:
        raise WorkerSetupError(
            f"The text model, which finds burned-in names, cannot be loaded ({error}).",
            'Reinstall it: pip install --force-reinstall onnxruntime "rapidocr>=3.10,<3.11"',
        ) from error


def _publish(folder: Path, staged: Path) -> None:
    try:
        patiently(folder.rename, staged)
    except OSError as error:
        # Another worker has staged a byte-identical file.
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
