"""How a result shows itself in a notebook."""

from typing import Any


class Displayed:
    """For a dataclass. IPython would otherwise put all its fields on one line."""

    def _as_text(self) -> str:
        from rich.pretty import pretty_repr

        return pretty_repr(self, max_width=120, max_length=10)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self._as_text())
