"""Read videos and GIFs through OpenCV's FFmpeg. Frames are numbered as a plain `cv2.VideoCapture` loop has them."""

import io
import math
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, cast

import cv2

from lusdata.errors import DamagedFileError
from lusdata.sources.clip import (
    Clip,
    GreyOrRgb,
    Header,
    frame_rate_from,
    pixel_aspect_of,
    plausible_frame_count,
    plausible_frame_rate,
)
from lusdata.sources.colour import NewColour
from lusdata.sources.containers import check_whole
from lusdata.sources.guards import BROKEN_FRAME, MIXED_SIZES, captured_stderr, check_size, damaged_on_error

_BROKEN_VIDEO = "the video cannot be decoded"
_CORRUPTION = re.compile(
    r"error while decoding MB|damaged at|Error at MB|slice mismatch|invalid cbp|Invalid mb type|Invalid NAL unit size"
    r"|partial file|ended prematurely|overread \d|error y=\d|Error parsing NAL|end mismatch|Warning MVs not available"
    r"|Packet corrupt|mb incr damaged|slice below image|skipped MB in I|slice end not reached|LZW decode failed"
    r"|exceeds containing master|inside parent with finite|as first byte of an EBML|packet_obj_size|ff asf"
)
_TIMED_FRAMES = 300
_SAME_RATE = 0.05  # Times are rounded, so the container's rate stands if they bear it out this closely.


def open_video(path: Path) -> Clip:
    return open_video_stream(lambda: path.open("rb"))


def open_video_stream(opener: Callable[[], BinaryIO]) -> Clip:
    """Open the video in the stream that `opener` opens anew on each call.

    FFmpeg is never given a file name, since it would take parts of one for patterns, protocols or other files.
    """
    if not cv2.videoio_registry.hasBackend(cv2.CAP_FFMPEG):
        raise DamagedFileError("a video, which this build of OpenCV cannot read; install one with FFmpeg")
    with damaged_on_error(_BROKEN_VIDEO):
        with opener() as file:
            check_whole(file)
        with _capture(opener) as (capture, source), closing(_decode(capture, source)) as frames:
            rate_hz, count = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
            pixel_width, pixel_height = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
            if capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90:
                pixel_width, pixel_height = pixel_height, pixel_width
            first = next(frames)
        running_hz = _running_rate_hz(opener)
    if running_hz and not math.isclose(rate_hz, running_hz, rel_tol=_SAME_RATE):
        rate_hz = round(running_hz, 3)
    header = Header(
        width=first.shape[1],
        height=first.shape[0],
        encoding="video",
        declared_frames=plausible_frame_count(count),
        frame_rate_hz=plausible_frame_rate(rate_hz),
        pixel_aspect=pixel_aspect_of(pixel_width, pixel_height),
    )
    return Clip(header, partial(_pictures, opener))


def _running_rate_hz(opener: Callable[[], BinaryIO]) -> float | None:
    """The rate by the frames' own times. A container gives the average, which one pause brings far down."""
    times_ms: list[float] = []
    with _capture(opener, decoding=False) as (capture, _), captured_stderr():
        while len(times_ms) < _TIMED_FRAMES and capture.grab():
            times_ms.append(capture.get(cv2.CAP_PROP_POS_MSEC))
    intervals_ms = [later - earlier for earlier, later in pairwise(sorted(times_ms))]
    # MPEG streams give only some frames a time, and have a fixed rate.
    return frame_rate_from(intervals_ms) if all(intervals_ms) else None


def _pictures(opener: Callable[[], BinaryIO]) -> Iterator[GreyOrRgb]:
    """RGB for a frame with new colour, which may be flow or print. The others go straight to grey, for speed."""
    new_colour = NewColour()
    with damaged_on_error(_BROKEN_VIDEO), _capture(opener) as (capture, source):
        for frame in _decode(capture, source):
            conversion = cv2.COLOR_BGR2RGB if new_colour.shows_in(frame) else cv2.COLOR_BGR2GRAY
            yield cast(GreyOrRgb, cv2.cvtColor(frame, conversion))


class _Source(io.BufferedIOBase):
    """A file for FFmpeg to read. An error is kept for later, since raising it in a callback would end the process."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: BaseException | None = None

    def read(self, size: int | None = -1) -> bytes:
        try:
            return self._file.read(size or 0)
        except BaseException as error:
            self.error = error
            return b""

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            return -1


@contextmanager
def _capture(opener: Callable[[], BinaryIO], *, decoding: bool = True) -> Iterator[tuple[cv2.VideoCapture, _Source]]:
    with opener() as file:
        source = _Source(file)
        options = [cv2.CAP_PROP_N_THREADS, 1] if decoding else [cv2.CAP_PROP_FORMAT, -1]
        with captured_stderr() as printed:
            capture = cv2.VideoCapture(cast(cv2.IStreamReader, source), cv2.CAP_FFMPEG, options)
        try:
            if not capture.isOpened():
                raise source.error or DamagedFileError(_BROKEN_VIDEO)
            _check_messages(printed.text)
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 ignores a video's rotation by default.
            check_size(int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)))
            yield capture, source
        finally:
            with captured_stderr():
                capture.release()


def _check_messages(printed: str) -> None:
    """FFmpeg conceals corrupt data and only prints a message. It prints harmless ones too, so only known ones count."""
    if corruption := _CORRUPTION.search(printed):
        raise DamagedFileError(BROKEN_FRAME, corruption[0])


def _decode(capture: cv2.VideoCapture, source: _Source) -> Generator[GreyOrRgb]:
    """Yield at least one frame, as BGR. Each is written into the array of the one before."""
    frame, count, shape = None, 0, None
    while True:
        with captured_stderr() as printed:
            decoded, frame = capture.read(frame)
            # OpenCV reports a frame that it cannot decode as it reports the end.
            skipped = not decoded and any(capture.grab() for _ in range(3))
        if source.error:
            raise source.error
        _check_messages(printed.text)
        if skipped or not (decoded or count):
            raise DamagedFileError(BROKEN_FRAME)
        if not decoded:
            return
        count, shape = count + 1, shape or frame.shape
        if frame.shape != shape:
            raise DamagedFileError(MIXED_SIZES)
        check_size(shape[1], shape[0], count)
        yield cast(GreyOrRgb, frame)
