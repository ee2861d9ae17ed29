"""Tables as people save them, in CSV or Excel workbooks, and CSV that spreadsheets show as text."""

import csv
import io
import locale
import re
import unicodedata
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from lusdata.errors import LusError

if TYPE_CHECKING:
    from openpyxl.cell import Cell, MergedCell

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
"""The last two are refused with advice. A table may also be a `.txt` file, as Excel's "Unicode Text" is."""
MAX_TABLE_BYTES = 100_000_000
HEADER_WITHIN_ROWS = 30
_SEPARATORS = ",;\t|"
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)""")

_Required = Sequence[Collection[str]]
_Records = Iterator[tuple[int, list[str]]]
"""The cells of each row, after the number of the line on which it starts."""


@dataclass(frozen=True)
class Row:
    line: int
    """The line of a CSV file, or the row of a sheet, from 1."""
    cells: dict[str, str]
    """By `column_name`, without surrounding spaces. Every value is text: `007` stays `007`.

    A workbook's date is `2024-02-28`, or `2024-02-28 08:30:00` if it has a time, and its percentage is `60%`.
    """


@dataclass(frozen=True)
class Sheet:
    title: str
    """Empty for a CSV file."""
    rows: list[tuple[int, list[str]]]
    """Each non-empty row's `line` and cells, as in `Row`. Merged cells all have the value that they show."""
    numbers: Collection[str] = ()
    """The cells that a workbook stores as fractions. As text `1.250` may be 1250, but these have a decimal point."""


def column_name(heading: str) -> str:
    """`Patient ID / Name` is `patient_id_name`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", heading).casefold()).strip("_")


def decode_text(data: bytes) -> str:
    """The text of a user's file: UTF-8, UTF-16 with its byte-order mark, or a Windows code page."""
    from bs4 import UnicodeDammit

    # The first that fits is taken. GB2312, the common part of GBK, fits almost no Western text, so it can come first.
    encodings = ["utf-8", locale.getencoding(), "gb2312", "cp1252", "gb18030"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or "" if data else ""


def read_rows(path: Path, *required: Collection[str]) -> list[Row]:
    """The non-empty rows of a CSV file or .xlsx workbook, under the first row with one name from each of `required`.

    That row also settles the separator or the sheet, so title rows, sheets of notes, and commas, semicolons, tabs or
    bars all do.
    """
    data = _read(path)
    read = _workbook_rows if data.startswith(_WORKBOOK_STARTS) else _csv_rows
    if (rows := read(path, data, required)) is None:
        wanted = " and ".join(" or ".join(f"`{name}`" for name in names) for names in required)
        raise LusError(f"{path} has no header row with the columns {wanted}.")
    return rows


def read_sheets(path: Path, has_header: Callable[[list[list[str]]], bool]) -> list[Sheet]:
    """The visible sheets, for a table whose header is more than a row of known names.

    `has_header` is shown the first rows of a CSV file, to settle its separator.
    """
    if (data := _read(path)).startswith(_WORKBOOK_STARTS):
        sheets = _sheets(path, data, fill_across=True)
    else:
        lines = io.StringIO(decode_text(data), newline=None).readlines()
        sheets = [Sheet("", list(_csv_records(path, lines, _separator(lines, has_header))))]
    for sheet in sheets:
        tidy = ((line, [_unguarded(cell.strip()) for cell in cells]) for line, cells in sheet.rows)
        sheet.rows[:] = [(line, cells) for line, cells in tidy if any(cells)]
    return sheets


def write_rows(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_rows` takes off."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(headings)
        for row in rows:
            writer.writerow(f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell for cell in row)


def _read(path: Path) -> bytes:
    try:
        _check_size(path, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise LusError(f"Cannot read {path}: {error.strerror}.", "Name a CSV or .xlsx file.") from error


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise LusError(f"{path} holds more than the limit of {MAX_TABLE_BYTES // 10**6} MB for a table.")


def _header(rows: Iterable[list[str]], required: _Required) -> list[str] | None:
    """The column names. `rows` is read as far as the header and no further."""
    for headings in islice(rows, HEADER_WITHIN_ROWS):
        names = [column_name(heading) for heading in headings]
        if all(set(names) & set(choices) for choices in required):
            return names
    return None


def _rows_under_header(path: Path, records: _Records, required: _Required, separator: str = "") -> list[Row] | None:
    if (names := _header((cells for _, cells in records), required)) is None:
        return None
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise LusError(f"{path} has two columns called `{min(twice)}`.", "Remove or rename one.")
    rows = []
    for line, cells in records:
        values = [_unguarded(cell.strip()) for cell in cells]
        if separator and any(values[len(names) :]):
            raise LusError(f"{path}, line {line}: more values than columns.", f"Quote any that hold {separator!r}.")
        named = {name: value for name, value in zip(names, values, strict=False) if name}
        # Tables that were pasted together repeat their header.
        if any(named.values()) and any(column_name(value) != name for name, value in named.items()):
            rows.append(Row(line, dict.fromkeys(filter(None, names), "") | named))
    return rows


def _csv_rows(path: Path, data: bytes, required: _Required) -> list[Row] | None:
    lines = io.StringIO(decode_text(data), newline=None).readlines()
    separator = _separator(lines, lambda rows: _header(rows, required) is not None)
    return _rows_under_header(path, _csv_records(path, lines, separator), required, separator)


def _separator(lines: list[str], has_header: Callable[[list[list[str]]], bool]) -> str:
    for separator in _SEPARATORS:
        rows = []
        with suppress(csv.Error):
            for cells in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEADER_WITHIN_ROWS):
                rows.append(cells)
        if has_header(rows):
            return separator
    return ","


def _csv_records(path: Path, lines: list[str], separator: str) -> _Records:
    reader, done, width = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0, 0
    try:
        for cells in reader:
            if any("\n" in cell for cell in cells):
                _check_line_breaks(lines[done : reader.line_num], separator, width)
            yield done + 1, cells
            done, width = reader.line_num, max(width, len(cells))
    except csv.Error as error:
        problem = f"{path}, line {done + 1}: a quote is opened and not closed."
        raise LusError(problem, 'Close or remove the `"`.') from error


def _check_line_breaks(lines: list[str], separator: str, width: int) -> None:
    """Raise `csv.Error` unless these lines are one row, with a line break in a properly quoted cell."""
    list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    # Two stray quotes, such as ditto marks, close each other around whole rows. In prose a space follows a comma.
    if width > 1 and all(len(re.split(rf"[{separator}](?! )", line)) == width for line in lines):
        raise csv.Error


def _workbook_rows(path: Path, data: bytes, required: _Required) -> list[Row] | None:
    # A heading that is merged across two columns still names one.
    found = _sheets(path, data, fill_across=False)
    sheets = {sheet.title: _rows_under_header(path, iter(sheet.rows), required) for sheet in found}
    filled = [title for title, rows in sheets.items() if rows]
    if len(filled) > 1:
        raise LusError(
            f"{path} has such a table on each of the sheets {', '.join(f'`{title}`' for title in filled)}.",
            "Put the rows on one sheet, hide the sheets that are not meant, or save each as a file of its own.",
        )
    return max((rows for rows in sheets.values() if rows is not None), key=len, default=None)


def _sheets(path: Path, data: bytes, *, fill_across: bool) -> list[Sheet]:
    """Each sheet that is not hidden."""
    import openpyxl

    sheets = []
    try:
        _check_size(path, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        # The warnings are about styles and drop-down lists, which are not read.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book,
        ):
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                # Some programs state too small an extent, which would cut the table short.
                sheet.reset_dimensions()
                rows, numbers = [], set[str]()
                for line, row in enumerate(sheet.iter_rows(), 1):
                    if any(cells := list(map(_shown, row))):
                        rows.append((line, cells))
                        numbers.update(text for text, cell in zip(cells, row, strict=True) if type(cell.value) is float)
                sheets.append(Sheet(sheet.title, rows, numbers))
                # openpyxl lists merged cells only if it loads the whole sheet, and then makes an object for each.
                with sheet._get_source() as source:  # type: ignore[attr-defined]
                    _fill_merged(sheets[-1], _MERGED.findall(source.read()), across=fill_across)
    except LusError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise LusError(
            f"{path} is damaged, has a password, or is not an .xlsx workbook.", "Save it as .xlsx or CSV, with none."
        ) from error
    return sheets


def _fill_merged(sheet: Sheet, ranges: Iterable[bytes], *, across: bool) -> None:
    """A workbook stores the value of merged cells in the first of them alone."""
    from openpyxl.worksheet.cell_range import CellRange

    lines, width = [line for line, _ in sheet.rows], max((len(cells) for _, cells in sheet.rows), default=0)
    for merged in (CellRange(text.decode()) for text in ranges):
        rows = sheet.rows[bisect_left(lines, merged.min_row) : bisect_right(lines, merged.max_row)]
        start, end = merged.min_col - 1, min(merged.max_col, width) if across else merged.min_col
        if rows and rows[0][0] == merged.min_row and (value := "".join(rows[0][1][start : start + 1])):
            for _, cells in rows:
                cells += [""] * (end - len(cells))
                cells[start:end] = [value] * (end - start)


def _shown(cell: "Cell | MergedCell") -> str:
    """A cell as text. A number keeps the leading zeros that its format shows, since they may be part of an id."""
    if isinstance(value := cell.value, str):
        return value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        if "%" in (number_format := cell.number_format or "") and re.search(r"[0#] ?%", number_format):
            return f"{100 * value:.12G}%"
        return f"{value:.15G}".zfill(len(number_format) if number_format and not number_format.strip("0") else 0)
    return "" if value is None else str(value)


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA) else cell
