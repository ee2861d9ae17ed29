"""Whatever the manual links to or names exists, and the reference pages are complete."""

import ast
import inspect
import re
import subprocess
import sys
from itertools import pairwise
from urllib.parse import urlsplit

import pytest
import typer

import lusdata
import lustrain
from luscli.main import app
from tests.docs.pages import MANUAL, PAGES, ROOT, code_blocks, code_spans, tokens

GENERATE = ["-m", "typer", "luscli.main", "utils", "docs", "--name", "lus", "--title", "Commands (generated)"]
LUS = typer.main.get_command(app)
CALL = re.compile(r"(?:^|(?<=\s))lus ([^#&|;\n]+)")
OPTION = re.compile(r"(?<!\S)--?[a-z][a-z-]*")


def links(page):
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    return [link for link in map(urlsplit, filter(None, targets)) if not link.scheme]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = [text.content for opening, text in pairwise(tokens(page)) if opening.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def options_of(command):
    return {"--help", *(name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts))}


def all_options(command):
    return options_of(command).union(*map(all_options, getattr(command, "commands", {}).values()))


def unknown_words(call):
    command, words = LUS, call.split()
    while hasattr(command, "commands") and words and words[0][0].islower():
        if (word := words.pop(0)) not in command.commands:
            return [word]
        command = command.commands[word]
    return [option for option in OPTION.findall(call) if option not in options_of(command)]


@pytest.mark.parametrize("page", PAGES)
def test_each_link_and_anchor_resolves(page):
    broken = []
    for link in links(page):
        target = (ROOT / page).parent / link.path if link.path else ROOT / page
        if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
            broken.append(link.geturl())
    assert broken == []


def test_the_readme_lists_every_page():
    table = (ROOT / "README.md").read_text(encoding="utf-8").partition("\n## Manual\n")[2]
    assert sorted(re.findall(r"^\| \[.+?\]\((.+?)\)", table, re.MULTILINE)) == MANUAL


def test_the_manual_stays_short():
    written = [page for page in ROOT.glob("docs/*.md") if page.name != "commands.md"]
    assert len(written) <= 14
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in written) <= 18_000


@pytest.mark.parametrize("page", PAGES)
def test_each_command_and_option_exists(page):
    code = "\n".join([*code_spans(page), *code_blocks(page, "sh", "bash", "console")])
    assert {call: words for call in CALL.findall(code) if (words := unknown_words(call))} == {}

    benchmarks = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("benchmarks/**/*.py"))
    known = all_options(LUS) | set(re.findall(r'"(--[a-z-]+)"', benchmarks))
    assert {option for span in code_spans(page) if span[0] == "-" for option in OPTION.findall(span)} <= known

    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(re.findall(r"^make ([\w-]+)", code, re.MULTILINE)) <= set(targets)


def test_a_wrong_command_or_option_would_be_noticed():
    code = "for k in 0; do lus labels pick && lus split --seed 1 --by-clip; done\nlus labels select -n 3  # --any"
    assert [unknown_words(call) for call in CALL.findall(code)] == [["pick"], ["--by-clip"], []]


def test_the_command_reference_is_what_the_commands_give():
    generated = subprocess.check_output([sys.executable, *GENERATE], text=True)
    assert (ROOT / "docs/commands.md").read_text(encoding="utf-8").strip() == generated.strip(), "Run `make generated`."


@pytest.mark.parametrize("package", [lusdata, lustrain], ids=lambda package: package.__name__)
def test_the_api_page_has_exactly_the_exported_names_and_their_real_arguments(package):
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    section = page.partition(f"\n## {package.__name__}\n")[2].partition("\n## ")[0]
    documented = re.findall(r"`(\w+)(?:\((.*?)\))?`", section)
    stub = ast.parse((ROOT / package.__name__ / "__init__.pyi").read_text(encoding="utf-8"))
    assert sorted(name for name, _ in documented) == sorted(alias.name for line in stub.body for alias in line.names)
    for name, arguments in documented:
        if arguments:
            shown = [word.removesuffix("=") for word in arguments.split(", ")]
            assert shown == list(inspect.signature(getattr(package, name)).parameters)[: len(shown)], name
