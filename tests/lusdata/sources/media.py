"""Small clips in each format, and ways to read them."""

import cv2
import numpy as np
import pytest

from lusdata.errors import DamagedFileError
from lusdata.sources.reader import open_clip

VIDEO_CODECS = {
    "mp4": "mp4v",
    "mov": "mp4v",
    "avi": "MJPG",
    "mkv": "mp4v",
    "wmv": "WMV2",
    "mpeg": "mpg1",
    "ts": "mpg2",
    "m2v": "mpg2",
}


def grey_frames(count=3, height=48, width=64, seed=0):
    """Smooth enough to survive JPEG, and different in every frame."""
    coarse = np.random.default_rng(seed).integers(10, 240, (count, 6, 8), dtype=np.uint8)
    return np.stack([cv2.resize(frame, (width, height)) for frame in coarse])


def rgb_frames(count=3, **size):
    return np.stack([grey_frames(count, seed=seed, **size) for seed in range(3)], axis=-1)


def luma(rgb):
    return np.rint(rgb @ np.array([0.299, 0.587, 0.114]))


def ybr(rgb):
    return np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]] for frame in rgb])


def write_video(path, frames):
    codec = cv2.VideoWriter.fourcc(*VIDEO_CODECS[path.suffix[1:]])
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, 25, (frames.shape[2], frames.shape[1]))
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR if frame.ndim == 2 else cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def plain_video_frames(path):
    capture = cv2.VideoCapture(str(path))
    while (frame := capture.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)


def read(path):
    clip = open_clip(path)
    frames = list(clip.frames())
    for frame in frames:
        assert (frame.shape, frame.dtype) == ((clip.header.height, clip.header.width), np.uint8)
        assert frame.flags.c_contiguous
        assert frame.flags.writeable
    return np.stack(frames)


def assert_reads_as(path, expected, within=0):
    frames = read(path)
    assert frames.shape == np.shape(expected)
    assert np.abs(frames.astype(int) - expected).max() <= within


def assert_damaged(path, reason=""):
    with pytest.raises(DamagedFileError) as refusal:
        read(path)
    assert reason in refusal.value.reason


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))
    return path
