"""Whatever advice the source gives can be followed, on the command line and in Python."""

import ast
import inspect
import pickle
import pkgutil
import shlex
import sys
from functools import cache

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st

import lusdata
from luscli.main import app
from lusdata.advice import Advice, Command, Option
from lusdata.errors import LusError
from tests.docs.pages import ROOT

SOURCES = {
    path.relative_to(ROOT).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
    for package in ("lusdata", "lustrain", "cli")
    for path in (ROOT / package).rglob("*.py")
}
CALLS = [(name, node) for name, tree in SOURCES.items() for node in ast.walk(tree) if isinstance(node, ast.Call)]
LUS = typer.main.get_command(app)


def called(node):
    """Such as `Advice` or `Command.INGEST`."""
    owner = getattr(getattr(node.func, "value", None), "id", "")
    return f"{owner}.{node.func.attr}" if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")


@cache
def flags_of(command):
    found = LUS
    for word in command.words.partition(" --")[0].split():
        found = found.commands[word]
    return {flag for parameter in found.params for flag in (*parameter.opts, *parameter.secondary_opts)}


@cache
def keywords_of(command):
    return set(inspect.signature(pkgutil.resolve_name(command.function)).parameters)


def test_each_advised_call_exists_in_both():
    advised = [(name, node) for name, node in CALLS if called(node).removeprefix("Command.") in Command.__members__]
    assert len(advised) > 30
    for name, node in advised:
        command = Command[node.func.attr]
        for keyword in filter(None, (keyword.arg for keyword in node.keywords)):
            assert Option(keyword).for_shell() in flags_of(command), (name, node.lineno)
            assert name.startswith("cli/") or keyword in keywords_of(command), (name, node.lineno)


def test_each_advised_option_exists_in_both():
    both = {k for command in Command for k in keywords_of(command) if Option(k).for_shell() in flags_of(command)}
    options = [(name, node.args[0]) for name, node in CALLS if called(node) == "Option"]
    named = {(name, first.value) for name, first in options if isinstance(first, ast.Constant)}
    assert len(named) > 30
    assert {(name, keyword) for name, keyword in named if keyword not in both and not name.startswith("cli/")} == set()


def test_each_sentence_has_a_place_for_each_of_its_parts():
    for name, node in CALLS:
        arguments = {"Advice": node.args, "next_step": node.args, "LusError": node.args[1:]}.get(called(node))
        if (
            arguments
            and isinstance(arguments[0], ast.Constant)
            and not any(isinstance(a, ast.Starred) for a in arguments)
        ):
            assert arguments[0].value.count("{}") == len(arguments) - 1, (name, node.lineno)


@pytest.mark.skipif(sys.platform == "win32", reason="it splits words as sh does")
@given(st.text())
def test_a_users_text_stays_one_word_of_text(text):
    error = pickle.loads(pickle.dumps(LusError(f"{text} is wrong.", "Run {}", Command.INGEST(text))))
    shell = error.message.for_shell(workspace=text).removeprefix(f"{text} is wrong. Run `").removesuffix("`")
    assert shlex.split(shell) == ["lus", "ingest", text, "-w", text]
    assert str(error) == f"{text} is wrong. Run `lusdata.ingest({text!r})`"


@pytest.mark.parametrize(
    ("option", "shell", "python"),
    [
        (Option("key_file"), "--key", "`key_file`"),
        (Option("clips", False), "--no-clips", "`clips=False`"),
        (Option("settings", {"last_layer": 4}), "--set last_layer=4", "`settings={'last_layer': 4}`"),
    ],
)
def test_an_option_is_worded_for_each(option, shell, python):
    assert (Advice("{}", option).for_shell(), str(Advice("{}", option))) == (shell, python)


def test_a_remedy_in_python_names_the_workspace_of_the_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for options, call in (({"workspace": "my study"}, "ingest(PATH, workspace='my study')"), ({}, "ingest(PATH)")):
        with pytest.raises(lusdata.LusError) as raised:
            lusdata.audit_workspace(**options)
        assert f"`lusdata.{call}`" in str(raised.value)
