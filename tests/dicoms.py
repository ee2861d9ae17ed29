"""Small DICOM files for tests."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import dcmwrite, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

JPEG_XL_LOSSLESS = uid.UID("1.2.840.10008.1.2.4.110")


def jpeg(frame, **options):
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "JPEG", **({"quality": 95} | options))
    return buffer.getvalue()


def rle(frame):
    samples = frame.reshape(*frame.shape[:2], -1).astype(frame.dtype.newbyteorder(">"))
    planes = np.moveaxis(samples.view(np.uint8), -1, 0)
    segments = [imagecodecs.packbits_encode(np.ascontiguousarray(plane), axis=-1) for plane in planes]
    segments = [segment + b"\0" * (len(segment) % 2) for segment in segments]
    offsets = np.cumsum([64, *map(len, segments[:-1])])
    return struct.pack("<16I", len(segments), *offsets, *[0] * (15 - len(segments))) + b"".join(segments)


ENCODERS = {
    uid.JPEGBaseline8Bit: lambda frame: jpeg(frame, **({"subsampling": "4:2:2"} if frame.ndim == 3 else {})),
    uid.JPEGExtended12Bit: lambda frame: imagecodecs.jpeg8_encode(frame, 98, bitspersample=12),
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(
        frame, lossless=True, predictor=1, bitspersample=8 * frame.itemsize
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True, mct=False),
    uid.HTJ2KLossless: lambda frame: imagecodecs.htj2k_encode(frame, reversible=True),
    JPEG_XL_LOSSLESS: lambda frame: imagecodecs.jpegxl_encode(frame, lossless=True, effort=1),
    uid.RLELossless: rle,
}


def region_item(rect, *, spatial_format=1, data_type=1, cm_per_pixel=(0.03, 0.03)):
    """An item of SequenceOfUltrasoundRegions for (x0, y0, x1, y1), ends exclusive."""
    item = Dataset()
    item.RegionSpatialFormat, item.RegionDataType, item.RegionFlags = spatial_format, data_type, 0
    item.RegionLocationMinX0, item.RegionLocationMinY0 = rect[0], rect[1]
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = rect[2] - 1, rect[3] - 1
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = 3
    item.PhysicalDeltaX, item.PhysicalDeltaY = cm_per_pixel
    return item


def write_dicom(path, frames, *, syntax=uid.ExplicitVRLittleEndian, region=None, **header_keywords) -> Path:
    """Write an ultrasound file, and make its folder.

    `frames` is a sequence of (rows, columns) or (rows, columns, 3) arrays, or one such array. `region` is
    (x0, y0, x1, y1), ends exclusive. A keyword given as None is left out, and `PixelData` is written as given.
    """
    frames, syntax = np.asarray(frames), uid.UID(syntax)
    if frames.ndim == 2 or (frames.ndim == 3 and frames.shape[-1] == 3):
        frames = frames[None]
    colour, cine, bits = frames.ndim == 4, len(frames) > 1, 8 * frames.itemsize
    little_endian = syntax != uid.ExplicitVRBigEndian
    keywords = {
        "SOPClassUID": uid.UltrasoundMultiFrameImageStorage if cine else uid.UltrasoundImageStorage,
        "SOPInstanceUID": "2.25.3003",
        "StudyInstanceUID": "2.25.1001",
        "SeriesInstanceUID": "2.25.2002",
        "Modality": "US",
        "PatientID": "H4711093",
        "Rows": frames.shape[1],
        "Columns": frames.shape[2],
        "NumberOfFrames": len(frames) if cine else None,
        "FrameTime": 40 if cine else None,
        "SamplesPerPixel": 3 if colour else 1,
        "PlanarConfiguration": 0 if colour else None,
        "PhotometricInterpretation": (
            "MONOCHROME2" if not colour else "YBR_FULL_422" if syntax == uid.JPEGBaseline8Bit else "RGB"
        ),
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": (header_keywords.get("BitsStored") or bits) - 1,
        "PixelRepresentation": int(frames.dtype.kind == "i"),
        "SequenceOfUltrasoundRegions": region and [region_item(region)],
    } | header_keywords
    if "PixelData" not in keywords:
        keywords["PixelData"] = (
            encapsulate([bytes(ENCODERS[syntax](np.ascontiguousarray(frame))) for frame in frames])
            if syntax in ENCODERS
            else frames.astype(frames.dtype.newbyteorder("<" if little_endian else ">")).tobytes()
        )
    dataset = Dataset()
    dataset.update({keyword: value for keyword, value in keywords.items() if value is not None})
    if "PixelData" in dataset:
        dataset["PixelData"].VR = "OB" if bits == 8 or syntax in ENCODERS else "OW"
        dataset["PixelData"].is_undefined_length = syntax not in uid.UncompressedTransferSyntaxes
    dataset.preamble = bytes(128)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.FileMetaInformationGroupLength = 0
    dataset.file_meta.MediaStorageSOPClassUID = keywords["SOPClassUID"] or ""
    # pydicom writes only the syntaxes that it knows, so a newer one is put in afterwards over one of the same length.
    known = syntax if syntax.is_transfer_syntax else uid.HTJ2K
    dataset.file_meta.TransferSyntaxUID = known
    buffer = io.BytesIO()
    dcmwrite(buffer, dataset)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(buffer.getvalue().replace(known.encode(), syntax.encode(), 1))
    return path


def write_encoded(path, frames, encoded, syntax=uid.JPEGBaseline8Bit, **keywords):
    """Write frames that are encoded already, under the header that `frames` would have."""
    return write_dicom(path, frames, syntax=syntax, PixelData=encapsulate(list(map(bytes, encoded))), **keywords)
