"""How the paths of users' files are spelt when they are stored or compared."""

import os
from pathlib import Path


def normalised(path: str | os.PathLike[str]) -> Path:
    """Absolute and without `..`, but keeping the names of symbolic links, which may say who a patient is."""
    return Path(os.path.abspath(path))  # noqa: PTH100
