"""The POCUS data set (Born et al. 2021): its media files, and what its table says of each."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from lusdata.errors import LusError
from lusdata.spreadsheets import read_rows

_TABLE = "dataset_metadata.csv"
_MEDIA_FOLDERS = ("pocus_images", "pocus_videos")
_PATIENT_COLUMNS = ("patient_id_name", "patient_id", "patient")
_MEDIA_SUFFIX = re.compile(r"\.(mp4|mov|avi|mpe?g|gif|png|jpe?g)$")
_DO_NOT_USE = re.compile(r"(?i)(?<![a-z])(not|don'?t|un)[\W_]*(to[\W_]*)?(be[\W_]*)?use")
_NOTHING = ("", "none", "nan", "n/a", "n.a.", "na", "-", "?", "unknown")
_DIAGNOSES = {"covid": "covid_19", "bacterial": "bacterial_pneumonia", "viral": "viral_pneumonia", "regular": "healthy"}
_CASE_NUMBER = re.compile(r"(case|(?<![a-z])set)[\W_]*0*(\d+)")

_Cells = dict[str, str]


@dataclass(frozen=True)
class PocusFile:
    path: Path
    patient: str
    """The table's id, or '' where it gives none."""
    case: str
    """Equal for files of one published case or one Northumbria set, whatever their ids; '' for the others."""
    probe: str | None
    """`convex` or `linear`."""
    diagnosis: str | None
    """`covid_19`, `bacterial_pneumonia`, `viral_pneumonia` or `healthy`."""
    licence: str
    """Such as `CC BY-NC-SA 4.0`, or `none` where the table gives none."""
    skip_reason: str | None


def read_pocus(folder: Path) -> list[PocusFile]:
    """Every file in the media folders of a checkout of the data set, or of its `data/` folder, by path."""
    data = next((place for place in (folder, folder / "data") if (place / _TABLE).is_file()), None)
    if data is None:
        raise LusError(f"{folder} has no {_TABLE}. Name a checkout of the POCUS data set, or its data/ folder.")
    paths = sorted(path for name in _MEDIA_FOLDERS for path in (data / name).rglob("[!.]*") if path.is_file())
    if not paths:
        raise LusError(f"{data} has no files in {' or '.join(_MEDIA_FOLDERS)}. Download the whole POCUS data set.")
    rows: dict[str, list[_Cells]] = defaultdict(list)
    required = ("filename",), ("current_location",), ("license", "licence"), _PATIENT_COLUMNS
    for row in read_rows(data / _TABLE, *required):
        rows[unicodedata.normalize("NFC", row.cells["filename"])].append(row.cells)
    loosely: dict[str, list[_Cells]] = defaultdict(list)
    for name, listed in rows.items():
        loosely[_loose(name)] += listed
    # The table's folders are mostly out of date, so names alone are matched. Some differ only by case.
    return [_describe(path, rows.get(path.stem) or loosely[_loose(path.stem)]) for path in paths]


def _loose(name: str) -> str:
    return _MEDIA_SUFFIX.sub("", unicodedata.normalize("NFC", name).casefold().strip())


def _describe(path: Path, rows: list[_Cells]) -> PocusFile:
    if not rows:
        return PocusFile(path, "", "", None, None, "none", "not listed in the POCUS table")
    cells = rows[0]
    patients = list(dict.fromkeys(filter(None, map(_patient, rows))))
    label, probe = cells.get("label", "").casefold(), cells.get("probe", "").casefold()
    unusable = any(_DO_NOT_USE.search(row["current_location"]) for row in rows)
    return PocusFile(
        path=path,
        patient=patients[0] if patients else "",
        case=_case(cells["filename"]),
        probe=next((kind for kind in (probe, path.parent.name.casefold()) if kind in ("convex", "linear")), None),
        diagnosis=next((diagnosis for word, diagnosis in _DIAGNOSES.items() if word in label), None),
        licence=_licence(cells.get("license") or cells.get("licence", ""), cells.get("linktolicense", "")),
        skip_reason="marked in the POCUS table as not to be used" if unusable else None,
    )


def _patient(cells: _Cells) -> str:
    """pandas and spreadsheets save the id 7 as `7.0`."""
    patient = next(cells[column] for column in _PATIENT_COLUMNS if column in cells)
    return "" if patient.casefold() in _NOTHING else re.sub(r"^(\d+)[.,]0+$", r"\1", patient)


def _case(filename: str) -> str:
    """From names of the form DIAGNOSIS_SOURCE_..._caseN or DIAGNOSIS_SOURCE_DATE_setN."""
    name = filename.casefold()
    if not (number := _CASE_NUMBER.search(name)):
        return ""
    words = re.findall(r"[^\W_]+", name[: number.start()])[1:]
    source = words if number[1] == "set" else words[:1]
    return "-".join([*source, number[1], number[2]])


def _licence(text: str, link: str) -> str:
    if text.casefold() in _NOTHING:
        return "none"
    if not (terms := re.fullmatch(r"CC[\W_]*BY((?:[\W_]*(?:NC|SA|ND))*)[\W_]*(\d\.\d)?", text.upper())):
        return " ".join(text.split())
    version = terms[2] or "".join(re.findall(r"creativecommons\.org/licenses/[\w-]+/(\d\.\d)", link)[:1])
    return f"CC {'-'.join(['BY', *re.findall('NC|SA|ND', terms[1])])} {version}".strip()
