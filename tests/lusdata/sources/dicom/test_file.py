import pytest
from pydicom import uid
from pydicom.dataset import Dataset

from lusdata.errors import NotAClipError
from lusdata.sources.reader import open_clip
from tests.dicoms import write_dicom
from tests.lusdata.sources.media import assert_damaged, assert_reads_as, grey_frames, rewrite

GREY = grey_frames()


@pytest.fixture
def write(tmp_path):
    return lambda **keywords: write_dicom(tmp_path / "IM0001", GREY, **keywords)


def item(**keywords):
    dataset = Dataset()
    dataset.update(keywords)
    return dataset


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
@pytest.mark.parametrize("kept", ["magic", "meta", "data set"])
def test_no_preamble(write, syntax, kept):
    def strip(data):
        return data[{"magic": 128, "meta": 132, "data set": 144 + int.from_bytes(data[140:144], "little")}[kept] :]

    assert_reads_as(rewrite(write(syntax=syntax), strip), GREY)


@pytest.mark.parametrize("tag", [b"\xfe\xff\x00\xe0", b"\xfe\xff\x0d\xe0", b"\xfe\xff\xdd\xe0"])
@pytest.mark.parametrize("before", [b"\x20\x00\x0d\x00UI", b"\xe0\x7f\x10\x00OB"])
def test_stray_delimiters(write, tag, before):
    path = rewrite(write(), lambda data: data.replace(before, tag + bytes(4) + before))
    assert_reads_as(path, GREY)
    assert (open_clip(path).subject.patient_id, open_clip(path).subject.study_uid) == ("H4711093", "2.25.1001")


def test_an_icon_is_not_taken_for_the_picture(write):
    icon = item(Rows=2, Columns=2, BitsAllocated=8, PixelData=bytes(4))
    assert_reads_as(write(IconImageSequence=[icon]), GREY)


@pytest.mark.parametrize(
    "keywords",
    [
        {"SOPClassUID": uid.SecondaryCaptureImageStorage},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": None},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OT", "region": (0, 0, 64, 48)},
        {"Modality": None},
    ],
)
def test_ultrasound_by_any_sign(write, keywords):
    assert_reads_as(write(**keywords), GREY)


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"SOPClassUID": uid.CTImageStorage, "Modality": "CT"}, "another modality"),
        ({"SOPClassUID": uid.MRImageStorage, "Modality": None}, "another modality"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OT"}, "another modality"),
        ({"SOPClassUID": uid.ComprehensiveSRStorage, "Modality": "SR", "PixelData": None}, "no picture"),
        ({"PixelData": None, "syntax": uid.DeflatedExplicitVRLittleEndian}, "no picture"),
        ({"SOPClassUID": uid.MediaStorageDirectoryStorage, "PixelData": None}, "DICOMDIR"),
    ],
)
def test_other_dicom_is_skipped(write, keywords, reason):
    with pytest.raises(NotAClipError, match=reason):
        open_clip(write(**keywords))


def test_an_unknown_syntax_fails(write):
    path = rewrite(write(), lambda data: data.replace(b"1.2.840.10008.1.2.1\0", b"1.2.840.99999.1.2.1\0"))
    assert_damaged(path, "transfer syntax")
