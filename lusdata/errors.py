"""The errors that lus raises on purpose."""


class LusError(Exception):
    """A call that cannot be carried out. The message says which input, what was found and what to do."""


class InputRefusedError(Exception):
    """One input file is not ingested; the others go on.

    `reason` is stored in the `files` manifest, so it never quotes a path, a header's text or a library's
    message. Those belong in `detail`, which is shown on the terminal only.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})" if self.detail else self.reason


class NotAClipError(InputRefusedError):
    """The file is not an ultrasound picture: it is `skipped`."""


class DamagedFileError(InputRefusedError):
    """The file is broken or past a size limit: it is `failed`, whole."""


class UnsafeClipError(InputRefusedError):
    """The clip cannot be cleared of text automatically: it is `held` for a steward."""
