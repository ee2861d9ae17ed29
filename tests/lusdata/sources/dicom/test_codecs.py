import struct

import imagecodecs
import numpy as np
import pytest
from pydicom import uid

from lusdata.errors import DamagedFileError
from lusdata.sources.reader import open_clip
from tests.dicoms import ENCODERS, jpeg, write_dicom, write_encoded
from tests.lusdata.sources.media import (
    assert_damaged,
    assert_reads_as,
    grey_frames,
    luma,
    read,
    rgb_frames,
    ybr,
)

LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)


LOSSLESS = [*uid.UncompressedTransferSyntaxes, *(syntax for syntax in ENCODERS if syntax not in LOSSY)]


GREY, RGB = grey_frames(), rgb_frames()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "IM0001"


def without_segment(data, marker):
    start = data.index(marker)
    return data[:start] + data[start + 2 + int.from_bytes(data[start + 2 : start + 4]) :]


@pytest.mark.parametrize("syntax", LOSSLESS)
def test_lossless_syntaxes_are_exact(path, syntax):
    assert_reads_as(write_dicom(path, GREY, syntax=syntax), GREY)
    assert_reads_as(write_dicom(path, RGB, syntax=syntax), luma(RGB), within=1)
    assert_reads_as(write_dicom(path, GREY.astype(np.uint16) * 257, syntax=syntax), GREY)


@pytest.mark.parametrize("syntax", LOSSLESS)
def test_ybr_gives_its_y_channel(path, syntax):
    write_dicom(path, ybr(RGB), syntax=syntax, PhotometricInterpretation="YBR_FULL")
    assert_reads_as(path, ybr(RGB)[..., 0])


def test_baseline_jpeg(path):
    assert_reads_as(write_dicom(path, GREY, syntax=uid.JPEGBaseline8Bit), GREY, within=5)
    assert_reads_as(write_dicom(path, RGB, syntax=uid.JPEGBaseline8Bit), luma(RGB), within=5)
    assert open_clip(path).header.encoding == "JPEGBaseline8Bit"


def test_twelve_bit_jpeg(path):
    write_dicom(path, GREY.astype(np.uint16) * 16, syntax=uid.JPEGExtended12Bit, BitsStored=12)
    assert_reads_as(path, GREY, within=2)


def test_recompressed_jpeg_xl_is_not_converted_twice(path):
    encoded = [imagecodecs.jpegxl_encode_jpeg(jpeg(frame)) for frame in RGB]
    write_encoded(path, RGB, encoded, "1.2.840.10008.1.2.4.111", PhotometricInterpretation="YBR_FULL")
    assert_reads_as(path, luma(RGB), within=6)


@pytest.mark.parametrize("tagged", ["RGB", "YBR_FULL", "YBR_FULL_422"])
@pytest.mark.parametrize("options", [{"subsampling": 0}, {"subsampling": 1}, {"keep_rgb": True}], ids=str)
def test_jpeg_markers_outrank_the_header(path, tagged, options):
    write_encoded(path, RGB, [jpeg(frame, **options) for frame in RGB], PhotometricInterpretation=tagged)
    assert_reads_as(path, luma(RGB), within=5)


def test_header_tells_the_colour_space_of_a_jpeg_with_no_markers(path):
    encoded = [without_segment(jpeg(frame, subsampling=0), b"\xff\xe0") for frame in RGB]
    assert_reads_as(write_encoded(path, RGB, encoded, PhotometricInterpretation="YBR_FULL"), luma(RGB), within=5)
    assert_reads_as(write_encoded(path, RGB, encoded, PhotometricInterpretation="RGB"), luma(ybr(RGB)), within=5)


@pytest.mark.parametrize(
    "bend",
    [
        lambda data: data[:-2] + bytes(40) + data[-2:],
        lambda data: data + bytes(100),
        lambda data: data[:-2],
        lambda data: data.replace(b"\x00\x3f\x00", b"\x00\x00\x00", 1),
        lambda data: data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    ],
    ids=["padded inside", "padded after", "no end marker", "wrong scan parameters", "gap in the header"],
)
def test_harmless_jpeg_faults_are_read(path, bend):
    frames = np.stack([GREY[0], np.full_like(GREY[0], 128)])
    assert_reads_as(write_encoded(path, frames, [bend(jpeg(frame)) for frame in frames]), frames, within=5)


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("syntax", ENCODERS)
def test_half_a_frame_fails(path, syntax, ending):
    frames = GREY.astype(np.uint16) if syntax == uid.JPEGExtended12Bit else GREY
    first, second, third = (bytes(ENCODERS[syntax](frame)) for frame in frames)
    assert_damaged(write_encoded(path, frames, [first, second[: len(second) * 2 // 3] + ending, third], syntax))


def test_jpeg_ls_with_no_end_is_refused_without_decoding(path, monkeypatch):
    write_encoded(path, GREY[0], [imagecodecs.jpegls_encode(GREY[0])[:-300]], uid.JPEGLSLossless)
    monkeypatch.setattr(imagecodecs, "jpegls_decode", None)
    with pytest.raises(DamagedFileError, match="ends early"):
        read(path)


def test_each_rle_segment_may_be_padded_but_not_short(path):
    def write_segments(*extra_bytes):
        planes = (np.resize(RGB[0, ..., sample], GREY[0].size + extra) for sample, extra in enumerate(extra_bytes))
        segments = [bytes(imagecodecs.packbits_encode(plane)) for plane in planes]
        header = struct.pack("<4I48x", 3, *np.cumsum([64, *map(len, segments[:2])]))
        return write_encoded(path, RGB[0], [header + b"".join(segments)], uid.RLELossless)

    assert_reads_as(write_segments(1, 1, 1), luma(RGB[:1]), within=1)
    assert_damaged(write_segments(-5, 5, 0))


def test_a_hole_in_a_jpeg_fails(path):
    data = jpeg(GREY[0])
    assert_damaged(write_encoded(path, GREY[0], [data[:-300] + data[-200:]]))


def test_a_frame_of_another_size_fails(path):
    assert_damaged(write_dicom(path, GREY, syntax=uid.JPEGBaseline8Bit, Rows=40), "declared size")
