"""CSV tables as people save them, and CSV that spreadsheets show as text."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lusdata.errors import LusError

MAX_TABLE_BYTES = 100_000_000
_HEADER_WITHIN_ROWS = 30
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    """By `column_name`, without surrounding spaces. Every value is text: `007` stays `007`."""


def column_name(heading: str) -> str:
    """`Patient ID / Name` is `patient_id_name`."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def read_rows(path: Path, *required: Collection[str]) -> list[Row]:
    """The non-empty rows under the first row that has one name from each of `required`.

    That row also settles the separator, so title rows and commas, semicolons, tabs or bars all do.
    """
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise LusError(f"{path} is larger than the limit of {MAX_TABLE_BYTES // 10**6} MB for a table.")
        text = path.read_text(encoding="utf-8-sig")
        for separator in ",;\t|":
            if (rows := _rows_under_header(path, text, separator, required)) is not None:
                return rows
    except OSError as error:
        raise LusError(f"Cannot read {path}: {error.strerror}.", "Name a CSV file.") from error
    except UnicodeDecodeError as error:
        raise LusError(f"{path} is not UTF-8 text.", 'Save it as "CSV UTF-8".') from error
    except csv.Error as error:
        raise LusError(f"{path} is not a CSV table: {error}.") from error
    wanted = " and ".join(" or ".join(f"`{name}`" for name in names) for names in required)
    raise LusError(f"{path} has no header row with the columns {wanted}.")


def _rows_under_header(path: Path, text: str, separator: str, required: Sequence[Collection[str]]) -> list[Row] | None:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for _, headings in zip(range(_HEADER_WITHIN_ROWS), reader, strict=False):
        names = [column_name(heading) for heading in headings]
        if all(set(names) & set(choices) for choices in required):
            break
    else:
        return None
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise LusError(f"{path} has two columns called `{min(twice)}`.", "Remove or rename one.")
    rows = []
    for cells in reader:
        values = [_unguarded(cell.strip()) for cell in cells]
        if any(values[len(names) :]):
            raise LusError(
                f"{path}, line {reader.line_num}: more values than columns.", f"Quote any that hold {separator!r}."
            )
        if any(values) and [column_name(value) for value in values] != names:
            rows.append(Row(reader.line_num, dict.fromkeys(names, "") | dict(zip(names, values, strict=False))))
    return rows


def write_rows(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_rows` takes off."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(headings)
        for row in rows:
            writer.writerow(f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell for cell in row)


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA) else cell
