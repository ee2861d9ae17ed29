"""Phrases, tables and templates that messages and pages share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

_MARKDOWN = re.compile(r"([\\`*_\[\]<>|&!#~$])")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(items: Iterable[str]) -> str:
    """One or more items, as in `a, b and c`."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def listed(names: str | Iterable[str]) -> list[str]:
    """Names as a list. A lone string is one name: taken letter by letter, `"11"` would mean patient 1."""
    return [names] if isinstance(names, str) else list(names)


def markdown_text(text: str) -> str:
    """On one line, and with nothing that Markdown would take for markup."""
    return _MARKDOWN.sub(r"\\\1", " ".join(text.split()))


def text_table(headings: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> str:
    """Aligned columns for a terminal. `align` has `<` or `>` for each column, and by default all are `<`.

    >>> print(text_table(["Split", "Frames"], [("train", "1,200"), ("test", 80)], "<>"))
    Split      Frames
    train       1,200
    test           80
    """
    return _tabulated("plain", headings, [[str(cell) for cell in row] for row in rows], align)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> str:
    """As `text_table`, in Markdown. Every cell stays text."""
    cells = [[markdown_text(str(cell)) for cell in row] for row in rows]
    return _tabulated("pipe", [markdown_text(heading) for heading in headings], cells, align)


def _tabulated(style: str, headings: Sequence[str], cells: list[list[str]], align: str) -> str:
    from tabulate import tabulate

    sides = ["right" if side == ">" else "left" for side in align] if cells else None
    return tabulate(cells, headings, style, colalign=sides, disable_numparse=True)


def render_template(
    package: str, name: str, values: Mapping[str, object], filters: Mapping[str, Callable[..., object]] | None = None
) -> str:
    """Fill a package's Jinja template. Values are escaped in `.html.jinja`; in Markdown, use the filter `text`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, ""),
        autoescape=name.endswith(".html.jinja"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": "{:,}".format, "text": markdown_text, "counted": count, **(filters or {})}
    return environment.get_template(name).render(values)
