"""A small summary of a clip's frames, for the duplicate search."""

from lusdata.geometry import Grey


class Fingerprinter:
    """Give it each written frame in order."""

    def add(self, frame: Grey, *, blank: bool) -> None:
        pass

    def result(self) -> bytes:
        return b""
