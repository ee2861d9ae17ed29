"""The manual's pages, and what they hold."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MANUAL = sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("docs/*.md"), *ROOT.glob("data_*/*.md")])
PAGES = ["README.md", "CONTRIBUTING.md", "benchmarks/labels/README.md", *MANUAL]


def tokens(page):
    """In the page's order, each block followed by the parts of its text."""
    blocks = MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def code_blocks(page, *languages):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info in languages]


def code_spans(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]
