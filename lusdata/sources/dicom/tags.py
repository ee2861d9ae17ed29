"""The list of tags that are read, and ways to get their values that forgive what scanners really write."""

import math
from typing import Any

from pydicom.datadict import keyword_dict
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.tag import BaseTag

PALETTE_COLOURS = ("Red", "Green", "Blue")
ZONE_DESCRIPTIONS = ("ImageComments", "ViewName", "SeriesDescription")
STUDY_DESCRIPTIONS = ("ProtocolName", "StudyDescription")
DATES_AND_TIMES = tuple((f"{event}Date", f"{event}Time") for event in ("Study", "Series", "Acquisition", "Content"))
OTHER_IDENTIFIERS = """
    AccessionNumber StudyID AdmissionID OtherPatientIDs OtherPatientNames PatientBirthName PatientMotherBirthName
    PatientAddress PatientTelephoneNumbers MedicalRecordLocator InstitutionAddress StationName DeviceSerialNumber
    ReferringPhysicianName PerformingPhysicianName NameOfPhysiciansReadingStudy PhysiciansOfRecord
    RequestingPhysician OperatorsName SOPInstanceUID SeriesInstanceUID
""".split()  # noqa: SIM905
_SUBJECT = """
    PatientID IssuerOfPatientID PatientName PatientBirthDate PatientSex PatientAge InstitutionName StudyInstanceUID
    OtherPatientIDsSequence AcquisitionDateTime
"""
_SCAN = """
    SOPClassUID Modality ImageType Manufacturer ManufacturerModelName TransducerType UltrasoundColorDataPresent
    SequenceOfUltrasoundRegions SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence PixelSpacing
    FrameTime FrameTimeVector CineRate RecommendedDisplayFrameRate PixelAspectRatio DimensionOrganizationType
"""
_PIXELS = """
    Rows Columns NumberOfFrames SamplesPerPixel PhotometricInterpretation PlanarConfiguration BitsAllocated BitsStored
    PixelRepresentation WindowCenter WindowWidth RescaleSlope RescaleIntercept PresentationLUTShape
"""
_PALETTE = (
    "{}PaletteColorLookupTableDescriptor",
    "{}PaletteColorLookupTableData",
    "Segmented{}PaletteColorLookupTableData",
)
ALLOWED = [
    keyword_dict[keyword]
    for keyword in (
        *(_SUBJECT + _SCAN + _PIXELS).split(),
        *ZONE_DESCRIPTIONS,
        *STUDY_DESCRIPTIONS,
        *OTHER_IDENTIFIERS,
        *(keyword for pair in DATES_AND_TIMES for keyword in pair),
        *(keyword.format(colour) for keyword in _PALETTE for colour in PALETTE_COLOURS),
    )
]


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """An element's values or items; none where it is missing, empty or unreadable."""
    tag = BaseTag(keyword_dict[keyword])
    try:
        value = dataset[tag].value if tag in dataset else None
    except Exception:  # pydicom converts on access, and a malformed value can raise nearly anything.
        return []
    if isinstance(value, MultiValue | Sequence | list):
        return list(value)
    return [] if value is None else [value]


def texts(dataset: Dataset, keyword: str) -> list[str]:
    return [str(value).strip("\0 ") for value in values(dataset, keyword)]


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(texts(dataset, keyword))


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    try:
        found = [float(value) for value in values(dataset, keyword)]
    except (TypeError, ValueError):
        return []
    return found if all(map(math.isfinite, found)) else []


def number(dataset: Dataset, keyword: str, default: float = 0) -> float:
    return next(iter(numbers(dataset, keyword)), default)


def integer(dataset: Dataset, keyword: str, default: int = 0) -> int:
    return int(number(dataset, keyword, default))


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return [item for item in values(dataset, keyword) if isinstance(item, Dataset)]


def _shared_group(dataset: Dataset, keyword: str) -> Dataset:
    """The shared group of this name in an enhanced image. Other images have its tags in `dataset` itself."""
    shared = items(dataset, "SharedFunctionalGroupsSequence")
    return next((item for groups in shared for item in items(groups, keyword)), dataset)


def functional_groups(dataset: Dataset, keyword: str) -> list[Dataset]:
    """The shared group and then that of each frame: a group may be in either place (PS3.3 C.7.6.16)."""
    frames = items(dataset, "PerFrameFunctionalGroupsSequence")
    return [_shared_group(dataset, keyword), *(item for groups in frames for item in items(groups, keyword))]
