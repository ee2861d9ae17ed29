import tracemalloc

import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from lusdata.errors import DamagedFileError
from lusdata.sources import limits
from lusdata.sources.reader import open_clip
from tests.dicoms import ENCODERS, JPEG_XL_LOSSLESS, jpeg, write_dicom
from tests.lusdata.sources.media import (
    assert_damaged,
    assert_reads_as,
    grey_frames,
    luma,
    read,
    rewrite,
    rgb_frames,
    write_video,
    ybr,
)

LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
LOSSLESS = [*uid.UncompressedTransferSyntaxes, *(syntax for syntax in ENCODERS if syntax not in LOSSY)]
GREY, RGB = grey_frames(), rgb_frames()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "IM0001"


def write_encoded(path, frames, encoded, syntax=uid.JPEGBaseline8Bit, **keywords):
    return write_dicom(path, frames, syntax=syntax, PixelData=encapsulate(list(map(bytes, encoded))), **keywords)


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


def test_a_hole_in_a_jpeg_fails(path):
    data = jpeg(GREY[0])
    assert_damaged(write_encoded(path, GREY[0], [data[:-300] + data[-200:]]))


def test_a_frame_of_another_size_fails(path):
    assert_damaged(write_dicom(path, GREY, syntax=uid.JPEGBaseline8Bit, Rows=40), "declared size")


@pytest.mark.parametrize("declared", [None, 0, 1, 2, 4, 2_000_000_000])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless, JPEG_XL_LOSSLESS])
def test_a_wrong_frame_count_keeps_the_frames_that_are_there(path, syntax, declared):
    assert_reads_as(write_dicom(path, GREY, syntax=syntax, NumberOfFrames=declared), GREY)
    assert open_clip(path).header.declared_frames == (1 if declared is None else declared or None)


@pytest.mark.parametrize("declared", [1, 3, 5, 12])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEG2000Lossless])
def test_frames_in_several_fragments_with_no_offset_table(path, syntax, declared):
    pixels = encapsulate([bytes(ENCODERS[syntax](frame)) for frame in GREY], fragments_per_frame=4, has_bot=False)
    assert_reads_as(write_dicom(path, GREY, syntax=syntax, PixelData=pixels, NumberOfFrames=declared), GREY)


def test_frames_in_one_fragment_are_not_taken_for_a_still(path):
    assert_damaged(write_encoded(path, GREY, [b"".join(map(jpeg, GREY))]), "share one fragment")


def test_a_deflate_bomb_is_refused_unread(path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 10**6)
    write_dicom(path, np.zeros((20, 500, 500), np.uint8), syntax=uid.DeflatedExplicitVRLittleEndian)
    with pytest.raises(DamagedFileError, match="times its size"):
        open_clip(path)


def test_fragments_under_a_defined_length(path):
    def define_length(data):
        head, value = data[:-8].split(b"OB\0\0\xff\xff\xff\xff")
        return head + b"OB\0\0" + len(value).to_bytes(4, "little") + value

    assert_reads_as(rewrite(write_dicom(path, GREY, syntax=uid.RLELossless), define_length), GREY)
    assert_damaged(rewrite(path, lambda data: data[:-2]), "cut short")


def test_a_frame_with_a_broken_start_does_not_vanish(path):
    first, second, third = map(jpeg, GREY)
    pixels = encapsulate([first, bytes(20) + second[20:], third], fragments_per_frame=2)
    assert_damaged(write_dicom(path, GREY, syntax=uid.JPEGBaseline8Bit, PixelData=pixels))


def test_uncompressed_422_has_two_bytes_a_pixel(path):
    y, cb, cr = np.moveaxis(ybr(RGB), -1, 0)
    pixels = np.stack([y[..., ::2], y[..., 1::2], cb[..., ::2], cr[..., ::2]], axis=-1).tobytes()
    assert_reads_as(write_dicom(path, RGB, PhotometricInterpretation="YBR_FULL_422", PixelData=pixels), y)
    assert_reads_as(write_dicom(path, ybr(RGB), PhotometricInterpretation="YBR_FULL_422"), y)


def test_planar_colour(path):
    write_dicom(path, RGB, PlanarConfiguration=1, PixelData=np.moveaxis(RGB, -1, 1).tobytes())
    assert_reads_as(path, luma(RGB), within=1)


def test_odd_sized_frames_in_big_endian_words(path):
    frames = grey_frames(height=5, width=7)
    pixels = np.frombuffer(frames.tobytes() + b"\0", "u2").byteswap().tobytes()
    write_dicom(path, frames, syntax=uid.ExplicitVRBigEndian, PixelData=pixels)
    assert_reads_as(rewrite(path, lambda data: data.replace(b"\x7f\xe0\x00\x10OB", b"\x7f\xe0\x00\x10OW")), frames)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless, uid.RLELossless])
def test_monochrome1_is_inverted_once(path, syntax):
    assert_reads_as(write_dicom(path, 255 - GREY, syntax=syntax, PhotometricInterpretation="MONOCHROME1"), GREY)


def test_deep_grey_is_scaled_by_its_depth_and_not_its_maximum(path):
    dim = GREY // 4
    assert_reads_as(write_dicom(path, dim.astype(np.uint16) * 16 | 0x8000, BitsStored=12), dim, within=1)
    assert_reads_as(write_dicom(path, dim.astype(np.int16) * 16 - 2048, BitsStored=12), dim, within=1)


def test_deep_grey_follows_its_window(path):
    write_dicom(path, GREY.astype(np.int16) + 900, RescaleIntercept=-1000, WindowCenter=[28, 9], WindowWidth=[256, 2])
    assert_reads_as(path, GREY)


def write_palette(path, table_bytes, descriptor=(256, 0, 16), name="{}PaletteColorLookupTableData", **keywords):
    for colour, table in zip(("Red", "Green", "Blue"), table_bytes, strict=True):
        keywords |= {f"{colour}PaletteColorLookupTableDescriptor": list(descriptor), name.format(colour): table}
    return write_dicom(path, GREY, PhotometricInterpretation="PALETTE COLOR", **keywords)


PALETTE = np.random.default_rng(0).integers(0, 120, (256, 3))


@pytest.mark.parametrize(
    ("syntax", "word", "scale", "bits"),
    [
        (uid.ExplicitVRLittleEndian, "<u2", 256, 16),
        (uid.ImplicitVRLittleEndian, "<u2", 257, 16),
        (uid.ExplicitVRBigEndian, ">u2", 256, 16),
        (uid.RLELossless, "<u2", 256, 16),
        (uid.ExplicitVRLittleEndian, "u1", 1, 8),
        (uid.ExplicitVRLittleEndian, "<u2", 1, 8),
    ],
)
def test_palette_is_scaled_by_its_depth(path, syntax, word, scale, bits):
    tables = [(table * scale).astype(word).tobytes() for table in PALETTE.T]
    assert_reads_as(write_palette(path, tables, (256, 0, bits), syntax=syntax), luma(PALETTE[GREY]), within=1)


@pytest.mark.parametrize(("syntax", "word"), [(uid.ExplicitVRLittleEndian, "<u2"), (uid.ExplicitVRBigEndian, ">u2")])
def test_segmented_palette(path, syntax, word):
    falling = np.array([0, 1, 65535, 1, 255, 0], word).tobytes()
    write_palette(path, [falling] * 3, name="Segmented{}PaletteColorLookupTableData", syntax=syntax)
    assert_reads_as(path, 255 - GREY, within=1)


def test_a_segmented_palette_of_billions_is_refused(path):
    table = np.array([0, 1, 0, *[1, 65535, 9] * 50_000], "<u2").tobytes()
    assert_damaged(write_palette(path, [table] * 3, name="Segmented{}PaletteColorLookupTableData"))


@pytest.mark.parametrize(
    ("suffix", "syntax"),
    [("m2v", uid.MPEG2MPML), ("ts", uid.MPEG2MPHLF), ("mp4", uid.MPEG4HP41), ("mpeg", uid.MPEG2MPML)],
)
def test_video_inside_dicom(path, suffix, syntax):
    video = write_video(path.with_name(f"clip.{suffix}"), grey_frames(12))
    pixels = encapsulate([video.read_bytes()], fragments_per_frame=3)
    write_dicom(path, rgb_frames(12), syntax=syntax, PixelData=pixels, PhotometricInterpretation="YBR_PARTIAL_420")
    assert_reads_as(path, read(video))
    assert open_clip(path).subject.patient_id


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.JPEGBaseline8Bit]
)
def test_a_long_cine_streams(path, syntax):
    frame = rgb_frames(1, height=120, width=160)[0] & 0xE0
    frames = np.broadcast_to(frame, (400, *frame.shape))
    if syntax == uid.JPEGBaseline8Bit:
        write_encoded(path, frames, [jpeg(frame)] * len(frames))
    else:
        write_dicom(path, frames, syntax=syntax)
    open_clip(path)
    tracemalloc.start()
    count = sum(1 for _ in open_clip(path).frames())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(frames)
    assert peak < frames.size / 10


def test_absurd_sizes_are_refused(path):
    assert_damaged(write_dicom(path, GREY, Rows=65535, Columns=65535), "limit of 8192 pixels")
    assert_damaged(write_dicom(path, GREY, Rows=8000, Columns=8000), "cut short")
    assert_damaged(write_dicom(path, GREY, Rows=0), "no picture size")
    assert_damaged(write_dicom(path, np.zeros((400, 400), np.uint8), Rows=1, Columns=1), "limit of 100,000 frames")
