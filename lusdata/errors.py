"""The errors that lus raises on purpose."""

import os
import sys
import traceback

from lusdata.advice import Advice

_LONG_PATH_ON_WINDOWS = 248
"""The limit for a folder. That for a file is 260 characters."""


def os_cause(error: OSError) -> str:
    """The system's reason, and on Windows the usual cause where that reason hides it."""
    reason = error.strerror or str(error)
    if sys.platform != "win32":
        return reason
    if max(len(str(error.filename)), len(str(error.filename2))) >= _LONG_PATH_ON_WINDOWS:
        return f"{reason} (the path may be too long for Windows: use a folder nearer the top of the drive)"
    return f"{reason} (is it open in a program such as Excel?)" if isinstance(error, PermissionError) else reason


class LusError(Exception):
    """A call that cannot be carried out.

    `problem` says which input and what was found. `remedy` says what to do, with `parts` as for `Advice`.

    >>> from lusdata.advice import Option
    >>> error = LusError("out holds a finished run.", "Pass {} to replace it.", Option("overwrite", True))
    >>> print(error)
    out holds a finished run. Pass `overwrite=True` to replace it.
    >>> error.message.for_shell()
    'out holds a finished run. Pass --overwrite to replace it.'
    """

    def __init__(self, problem: str | Advice, remedy: str | Advice = "", *parts: object) -> None:
        super().__init__(problem, remedy, *parts)
        self.problem = problem
        self.remedy = remedy if isinstance(remedy, Advice) else Advice(remedy, *parts)

    @property
    def message(self) -> Advice:
        return Advice.joined([self.problem, self.remedy])

    def __str__(self) -> str:
        return self.message.for_python(self._workspace_of_call())

    def _workspace_of_call(self) -> str | None:
        """The `workspace=` of the outermost call of lus that this error has come through, unless it is the default.

        It is read from the traceback, so that the places that raise need not each pass it on.
        """
        for frame, _ in traceback.walk_tb(self.__traceback__):
            code, module = frame.f_code, frame.f_globals.get("__name__", "")
            keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
            if module.startswith(("lusdata.", "lustrain.")) and "workspace" in keywords:
                given = frame.f_locals.get("workspace")
                if isinstance(given, str | os.PathLike) and os.fspath(given) != ".":
                    return str(os.fspath(given))
                break
        return None


class WorkerSetupError(LusError):
    """A worker lacks something that every input needs, such as a model. The job stops, and no file is blamed."""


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
