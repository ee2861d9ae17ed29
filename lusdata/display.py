"""Showing things to people: results in a notebook, progress with the time left, and colours."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class Displayed:
    """For a dataclass. IPython would otherwise put all its fields on one line."""

    def _as_text(self) -> str:
        from rich.pretty import pretty_repr

        return pretty_repr(self, max_width=120, max_length=10)

    def _repr_mimebundle_(self, **_wanted: object) -> dict[str, str]:
        # IPython passes over an inherited _repr_pretty_ in favour of the __repr__ that each dataclass is given.
        return {"text/plain": self._as_text()}


# The Okabe-Ito colours, which stay apart for colour-blind readers.
BLUE = "#0072B2"
SKY_BLUE = "#56B4E9"
GREEN = "#009E73"
YELLOW = "#F0E442"
ORANGE = "#E69F00"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
GREY = "#A0A0A0"


_REFRESH_SECONDS = 0.5
_NOTEBOOK_WIDTH = 100


@contextmanager
def progress(description: str, total: float, *, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar, which shows on standard error if that is a terminal or a notebook."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=1 / _REFRESH_SECONDS,
        redirect_stdout=False,
        disable=not (show and console.is_terminal) or console.is_jupyter,
    ) as bar:
        task = bar.add_task(description, total=total)
        if show and console.is_jupyter:
            yield from _on_one_line(bar, lambda amount: bar.advance(task, amount))
        else:
            yield lambda amount: bar.advance(task, amount)


def _on_one_line(bar: "Progress", advance: Callable[[float], None]) -> Iterator[Callable[[float], None]]:
    """rich's own display needs ipywidgets in a notebook, whereas every notebook obeys a carriage return."""
    from rich.console import Console

    plain = Console(force_jupyter=False, color_system=None, width=_NOTEBOOK_WIDTH)
    drawn = -_REFRESH_SECONDS

    def write(line: str) -> None:
        print(f"\r{line:{_NOTEBOOK_WIDTH}}\r", end="", file=sys.stderr, flush=True)

    def advance_and_draw(amount: float) -> None:
        nonlocal drawn
        advance(amount)
        if time.monotonic() - drawn >= _REFRESH_SECONDS:
            drawn = time.monotonic()
            write("".join(segment.text for segment in plain.render_lines(bar.get_renderable())[0]))

    try:
        advance_and_draw(0)
        yield advance_and_draw
    finally:
        write("")
