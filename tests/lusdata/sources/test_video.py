import io
import os
import struct
import subprocess
import sys

import cv2
import numpy as np
import pytest

from lusdata.sources.reader import open_clip
from lusdata.sources.video import open_video_stream
from tests.lusdata.sources.media import (
    VIDEO_CODECS,
    assert_damaged,
    assert_reads_as,
    grey_frames,
    plain_video_frames,
    read,
    rewrite,
    write_video,
)

FRAMES = grey_frames(20)


@pytest.mark.parametrize("suffix", VIDEO_CODECS)
def test_frames_are_those_of_plain_opencv(tmp_path, suffix):
    path = write_video(tmp_path / f"clip.{suffix}", FRAMES)
    assert_reads_as(path, list(plain_video_frames(path)))
    assert len(read(path)) == len(FRAMES)
    assert open_clip(path).header.frame_rate_hz == 25


def test_a_wrong_count_in_a_whole_file_is_no_damage(tmp_path):
    def overstate(data):
        at = data.index(b"strh") + 40
        return data[:at] + struct.pack("<I", 33) + data[at + 4 :]

    path = rewrite(write_video(tmp_path / "clip.avi", FRAMES), overstate)
    assert (open_clip(path).header.declared_frames, len(read(path))) == (33, 20)


def test_a_trailer_is_no_damage(tmp_path):
    path = rewrite(write_video(tmp_path / "clip.mp4", FRAMES), lambda data: data + b"\x7f\0\x01\x02\xff\0SEFT")
    assert len(read(path)) == 20


def with_box(data, kind, content):
    """An MP4 file, with its index last, whose box of this kind has other content."""
    start = data.rindex(kind) - 4
    end = start + int.from_bytes(data[start : start + 4])
    data = bytearray(data[:start] + (8 + len(content)).to_bytes(4) + kind + content + data[end:])
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl"):
        at = data.rindex(parent) - 4
        if at + (length := int.from_bytes(data[at : at + 4])) >= end:
            data[at : at + 4] = (length + start + 8 + len(content) - end).to_bytes(4)
    return bytes(data)


def test_a_pause_does_not_slow_a_video(tmp_path):
    def paused(data):
        (tick,) = struct.unpack_from(">I", data, data.rindex(b"stts") + 16)
        data = with_box(data, b"stts", struct.pack(">8I", 0, 3, 4, tick, 1, 125 * tick, 15, tick))
        at = data.rindex(b"mdhd") + 20
        return (data[:at] + (144 * tick).to_bytes(4) + data[at + 4 :]).replace(b"edts", b"free")

    path = rewrite(write_video(tmp_path / "clip.mp4", FRAMES), paused)
    assert cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FPS) < 4
    assert (open_clip(path).header.frame_rate_hz, len(read(path))) == (pytest.approx(25), 20)


@pytest.mark.parametrize(("matrix", "pixel_aspect"), [((1, 0, 0, 0, 1), 0.5), ((0, 1, 0, -1, 0), 2)])
def test_an_anamorphic_video_gives_the_shape_of_a_pixel(tmp_path, matrix, pixel_aspect):
    def widened(data):
        start = data.rindex(b"tkhd") + 44
        turned = struct.pack(">5i", *(value << 16 for value in matrix))
        shown = struct.pack(">2I", 128 << 16, 48 << 16)
        return data[:start] + turned + data[start + 20 : start + 36] + shown + data[start + 44 :]

    path = rewrite(write_video(tmp_path / "clip.mp4", FRAMES), lambda data: widened(data).replace(b"pasp", b"free"))
    assert open_clip(path).header.pixel_aspect == pixel_aspect


def test_a_rotated_video_is_upright_whatever_the_default_of_opencv(tmp_path, monkeypatch):
    def capture_that_ignores_rotation(*arguments, open_capture=cv2.VideoCapture):
        capture = open_capture(*arguments)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
        return capture

    monkeypatch.setattr(cv2, "VideoCapture", capture_that_ignores_rotation)
    level = struct.pack(">5i", 1 << 16, 0, 0, 0, 1 << 16)
    turned = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path = write_video(tmp_path / "clip.mp4", FRAMES)
    expected = np.rot90(read(path), -1, axes=(1, 2))
    assert_reads_as(rewrite(path, lambda data: turned.join(data.rsplit(level, 1))), expected)


def with_a_hole(path, filler=b"\0"):
    write_video(path, grey_frames(20, 240, 320))
    return rewrite(path, lambda data: data[: len(data) // 2] + filler * 4096 + data[len(data) // 2 + 4096 :])


def test_a_user_who_silences_ffmpeg_still_has_damage_found(tmp_path):
    code = "import pathlib, sys; from lusdata.sources.reader import open_clip as o\n"
    code += "list(o(pathlib.Path(sys.argv[1])).frames())"
    command = [sys.executable, "-c", code, with_a_hole(tmp_path / "clip.mpeg")]
    run = subprocess.run(command, env=os.environ | {"OPENCV_FFMPEG_LOGLEVEL": "-8"}, capture_output=True, text=True)
    assert "DamagedFileError: a frame cannot be decoded" in run.stderr


@pytest.mark.parametrize("suffix", ["mp4", "avi", "mpeg", "mkv", "ts"])
@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_a_hole_in_the_middle_fails_in_silence(tmp_path, suffix, filler, capfd):
    path = with_a_hole(tmp_path / f"clip.{suffix}", filler)
    capfd.readouterr()
    assert_damaged(path)
    assert capfd.readouterr() == ("", "")


def test_a_disk_error_passes_through_ffmpeg(tmp_path):
    data = write_video(tmp_path / "clip.avi", grey_frames(20, 240, 320)).read_bytes()

    class BadSector(io.BytesIO):
        def read(self, size):
            if self.tell() <= len(data) * 3 // 4 < self.tell() + size:
                raise OSError(5, "Input/output error")
            return super().read(size)

    with pytest.raises(OSError, match="Input/output"):
        list(open_video_stream(lambda: BadSector(data)).frames())


def test_a_build_of_opencv_without_ffmpeg_is_named_as_the_cause(tmp_path, monkeypatch):
    path = write_video(tmp_path / "clip.mp4", FRAMES)
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda backend: False)
    assert_damaged(path, "install one with FFmpeg")


def test_a_video_is_in_colour_only_where_its_colour_is_new(tmp_path):
    frames = np.full((6, 48, 64, 3), 90, np.uint8)
    frames[2:, :16, :16], frames[4, 32:, 32:48] = (250, 0, 0), (0, 0, 250)
    pictures = list(open_clip(write_video(tmp_path / "clip.avi", frames)).pictures())
    assert [index for index, picture in enumerate(pictures) if picture.ndim == 3] == [2, 4]
    np.testing.assert_allclose(pictures[4][[8, 40], [8, 40]], [(250, 0, 0), (0, 0, 250)], atol=12)
