"""List the media files of the POCUS data set (Born et al. 2021), with what its table says of each."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from lusdata.errors import LusError
from lusdata.sources.clip import ProbeShape
from lusdata.spreadsheets import read_rows
from lusdata.workspace.licences import NO_LICENCE, standard_spelling

_TABLE = "dataset_metadata.csv"
_MEDIA_FOLDERS = ("pocus_images", "pocus_videos")
_PATIENT_COLUMNS = ("patient_id_name", "patient_id", "patient")
_MEDIA_SUFFIX = re.compile(r"\.(mp4|mov|avi|mpe?g|gif|png|jpe?g)$")
_DO_NOT_USE = re.compile(r"(?i)(?<![a-z])(not|don'?t|un)[\W_]*(to[\W_]*)?(be[\W_]*)?use")
_NOTHING = ("", "none", "nan", "n/a", "n.a.", "na", "-", "?", "unknown")
_DIAGNOSES = {"covid": "covid_19", "bacterial": "bacterial_pneumonia", "viral": "viral_pneumonia", "regular": "healthy"}
_PROBES = {"convex": ProbeShape.CONVEX, "linear": ProbeShape.LINEAR}
_CASE_NUMBER = re.compile(r"(case|(?<![a-z])set)[\W_]*0*(\d+)")

_Cells = dict[str, str]


@dataclass(frozen=True)
class PocusFile:
    path: Path
    patient: str
    """The table's id, or '' where it gives none."""
    case: str
    """Equal for files of one published case or one Northumbria set, whatever their ids; '' for the others."""
    probe: ProbeShape | None
    diagnosis: str | None
    """`covid_19`, `bacterial_pneumonia`, `viral_pneumonia` or `healthy`."""
    licence: str
    """Such as `CC BY-NC-SA 4.0`, or `none` where the table gives none."""
    skip_reason: str | None


def read_pocus(folder: Path) -> list[PocusFile]:
    """Every file in the media folders of a checkout of the data set, or of its `data/` folder, in order."""
    data = next((place for place in (folder, folder / "data") if (place / _TABLE).is_file()), None)
    if data is None:
        raise LusError(f"{folder} has no {_TABLE}.", "Name a checkout of the POCUS data set, or its data/ folder.")
    paths = sorted(path for name in _MEDIA_FOLDERS for path in (data / name).rglob("[!.]*") if path.is_file())
    if not paths:
        raise LusError(f"{data} has no files in {' or '.join(_MEDIA_FOLDERS)}.", "Download the whole POCUS data set.")
    rows: dict[str, list[_Cells]] = defaultdict(list)
    required = ("filename",), ("current_location",), ("license", "licence"), _PATIENT_COLUMNS
    for row in read_rows(data / _TABLE, *required):
        rows[unicodedata.normalize("NFC", row.cells["filename"])].append(row.cells)
    rows_by_loose_name: dict[str, list[_Cells]] = defaultdict(list)
    for name, listed in rows.items():
        rows_by_loose_name[_loose_name(name)] += listed
    # The table's folders are mostly out of date, so names alone are matched. Some differ only by case.
    return [_describe(path, rows.get(path.stem) or rows_by_loose_name[_loose_name(path.stem)]) for path in paths]


def _loose_name(name: str) -> str:
    """A file name without its suffix, and with no regard to case."""
    return _MEDIA_SUFFIX.sub("", unicodedata.normalize("NFC", name).casefold().strip())


def _describe(path: Path, rows: list[_Cells]) -> PocusFile:
    if not rows:
        return PocusFile(path, "", "", None, None, NO_LICENCE, "not listed in the POCUS table")
    cells = rows[0]
    licence, link = cells.get("license") or cells.get("licence", ""), cells.get("linktolicense", "")
    label, probe = cells.get("label", "").casefold(), cells.get("probe", "").casefold()
    unusable = any(_DO_NOT_USE.search(row["current_location"]) for row in rows)
    return PocusFile(
        path=path,
        patient=next(filter(None, map(_patient, rows)), ""),
        case=_case(cells["filename"]),
        probe=_PROBES.get(probe) or _PROBES.get(path.parent.name.casefold()),
        diagnosis=next((diagnosis for word, diagnosis in _DIAGNOSES.items() if word in label), None),
        licence=NO_LICENCE if licence.casefold() in _NOTHING else standard_spelling(licence, link),
        skip_reason="marked in the POCUS table as not to be used" if unusable else None,
    )


def _patient(cells: _Cells) -> str:
    """The id in a row, or ''. Spreadsheets save the id 7 as `7.0`."""
    patient = next(cells[column] for column in _PATIENT_COLUMNS if column in cells)
    return "" if patient.casefold() in _NOTHING else re.sub(r"^(\d+)[.,]0+$", r"\1", patient)


def _case(filename: str) -> str:
    """The case or set in a name of the form DIAGNOSIS_SOURCE_..._caseN or DIAGNOSIS_SOURCE_DATE_setN."""
    name = filename.casefold()
    if not (number := _CASE_NUMBER.search(name)):
        return ""
    words = re.findall(r"[^\W_]+", name[: number.start()])[1:]
    source = words if number[1] == "set" else words[:1]
    return "-".join([*source, number[1], number[2]])
