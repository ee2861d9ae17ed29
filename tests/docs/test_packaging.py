import tomllib
from fnmatch import fnmatch

from tests.docs.pages import ROOT

SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]


def test_a_wheel_gets_every_file_that_the_packages_hold():
    """A checkout finds a template whether or not it is listed, so no other test would miss one."""
    files = [path for folder in SETUPTOOLS["package-dir"].values() for path in (ROOT / folder).rglob("[!.]*")]
    data = [path for path in files if path.is_file() and path.suffix not in (".py", ".pyc")]
    assert ROOT / "lustrain/presets/demo.toml" in data
    patterns = SETUPTOOLS["package-data"]["*"]
    assert [path for path in data if not any(fnmatch(path.name, pattern) for pattern in patterns)] == []
