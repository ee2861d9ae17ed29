"""How a result shows itself in a notebook."""


class Displayed:
    """For a dataclass. IPython would otherwise put all its fields on one line."""

    def _as_text(self) -> str:
        from rich.pretty import pretty_repr

        return pretty_repr(self, max_width=120, max_length=10)

    def _repr_mimebundle_(self, **_wanted: object) -> dict[str, str]:
        # IPython passes over an inherited _repr_pretty_ in favour of the __repr__ that each dataclass is given.
        return {"text/plain": self._as_text()}
