"""Every link in the README and docs/ leads to a file and a heading that exist, and the README lists every page."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub derives them from headings."""
    parsed = tokens(page)
    headings = [parsed[at + 1] for at, token in enumerate(parsed) if token.type == "heading_open"]
    texts = ("".join(child.content for child in heading.children) for heading in headings)
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}


def local_links(page):
    for token in tokens(page):
        for child in token.children or ():
            target = child.attrs.get("href") or child.attrs.get("src")
            if target and not (url := urlsplit(target)).scheme:
                yield (page.parent / url.path).resolve() if url.path else page, url.fragment


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in local_links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES} - {path for path, _ in local_links(README)} == set()
