"""What a report is made of, and how that becomes a page with its tables as CSV and its figures as SVG."""

import base64
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from lusdata.disk import remove, staged_folder
from lusdata.spreadsheets import write_rows
from lusdata.statistics.bootstrap import Interval
from lusdata.wording import render_template

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = "report.html"
MINUS = "\N{MINUS SIGN}"
_MARK = '<meta name="generator" content="lus report">'
_OWN_FILE = re.compile(r'<a href="((?:table|figure)_\d+_\w+\.(?:csv|svg))"')


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval. Either may be undefined."""

    value: float | None
    interval: Interval | None = None
    decimals: int = 2

    def __str__(self) -> str:
        if self.value is None:
            return "n/a"
        value, *ends = (f"{x:z.{self.decimals}f}".replace("-", MINUS) for x in (self.value, *(self.interval or ())))
        return f"{value} ({' to '.join(ends)})" if ends else value

    def in_words(self) -> str:
        return str(self).replace("(", "(95% CI ")


Cell = str | int | Estimate
Row = Sequence[Cell]


@dataclass(frozen=True)
class Paragraph:
    text: str
    heading: str = ""
    shows: Sequence[str] = ()
    """The names by which the checklist points to it."""


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    headings: Sequence[str]
    rows: Sequence[Row]
    """A row of one cell is a heading for those below it."""
    notes: Sequence[str] = ()
    of_text: bool = False
    """Its columns hold sentences and not numbers."""
    shows: Sequence[str] = ()
    """More names for the checklist, such as `external test`, which hold for some studies only."""


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    draw: "Callable[[], Figure]"
    numbers: Table | None = None
    """What it shows, for a CSV file beside it."""


Part = Paragraph | Table | Plot


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]
    findings: Sequence[str] = ()
    """Its main results, for the top of the page."""


def labels_of(sections: Iterable[Section]) -> dict[str, str]:
    """What each named part is called on the page, such as `Table 2`."""
    parts = [part for section in sections for part in section.parts]
    paragraphs = [part for part in parts if isinstance(part, Paragraph)]
    labels = {name: f"Methods ({part.heading.lower()})" for part in paragraphs for name in part.shows}
    for word, kind in (("Table", Table), ("Figure", Plot)):
        names = [part.name for part in parts if isinstance(part, kind)]
        labels |= {name: f"{word} {number}" for number, name in enumerate(names, 1)}
    for table in reversed([part for part in parts if isinstance(part, Table)]):
        labels |= dict.fromkeys(table.shows, labels[table.name])
    return labels


def is_report(page: Path) -> bool:
    return page.is_file() and _MARK.encode() in page.read_bytes()


def write_page(folder: Path, summary: str, cautions: Sequence[str], sections: Sequence[Section]) -> list[Path]:
    """Replace the report in `folder`, and return its tables and figures. Other files there stay."""
    labels, files, pictures = labels_of(sections), defaultdict[str, list[str]](list), {}
    earlier = _OWN_FILE.findall((folder / PAGE).read_text("utf-8", "replace")) if is_report(folder / PAGE) else []
    with staged_folder(folder, last=PAGE) as aside:
        for part in (part for section in sections for part in section.parts if not isinstance(part, Paragraph)):
            stem = f"{labels[part.name].lower().replace(' ', '_')}_{part.name}"
            if isinstance(part, Plot):
                files[part.name].append(f"{stem}.svg")
                (aside / f"{stem}.svg").write_bytes(svg := _svg(part))
                pictures[part.name] = base64.b64encode(svg).decode()
            if table := part.numbers if isinstance(part, Plot) else part:
                files[part.name].append(f"{stem}.csv")
                _write_table(aside / f"{stem}.csv", table)
        values = {"summary": summary, "cautions": cautions, "sections": sections, "version": version("lus-toolkit")}
        placed = {"labels": labels, "files": files, "pictures": pictures}
        page = render_template("lusdata.report", "page.html.jinja", {**values, **placed}, {"cell": _shown})
        (aside / PAGE).write_text(page, encoding="utf-8", newline="\n")
    written = [name for names in files.values() for name in names]
    for name in set(earlier) - set(written):
        remove(folder / name)
    return [folder / name for name in written]


def quoted(name: str) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{name}\N{RIGHT DOUBLE QUOTATION MARK}"


def _shown(cell: Cell) -> str:
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def _write_table(path: Path, table: Table) -> None:
    """Write a table as CSV. Estimates are not rounded, and their intervals get columns of their own."""
    columns = range(len(table.headings))
    rows = [[*row, *[""] * (len(columns) - len(row))] for row in table.rows]
    with_interval = [any(isinstance(row[column], Estimate) for row in rows) for column in columns]

    def spread(row: Row) -> Iterator[object]:
        for cell, is_wide in zip(row, with_interval, strict=True):
            if isinstance(cell, Estimate):
                yield from (cell.value, *(cell.interval or (None, None)))
            else:
                yield from (cell, None, None) if is_wide else (cell,)

    ends = ("", ": 95% CI from", ": 95% CI to")
    titles = [heading.removesuffix(" (95% CI)") for heading in table.headings]
    headings = [titles[n] + end for n in columns for end in (ends if with_interval[n] else ends[:1])]
    write_rows(path, headings, (list(spread(row)) for row in rows))


def _svg(plot: Plot) -> bytes:
    """The plot as SVG, with text that can be edited. The same plot gives the same bytes."""
    from matplotlib import style

    settings = {
        "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
        "text.parse_math": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 10,
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": plot.name,
    }
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The reader's browser finds a font for other scripts.
        nothing = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        plot.draw().savefig(file := io.BytesIO(), format="svg", metadata=nothing)
    return file.getvalue()
