"""Every relative link in the manual leads to a file, and to a heading of it."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest

from tests.running import TESTS

ROOT = TESTS.parent
PAGES = sorted(page for pattern in ("*.md", "docs/**/*.md", "examples/*/*.md") for page in ROOT.glob(pattern))


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        name = re.sub(r"[^\w -]|\]\(.*?\)", "", heading.lower()).replace(" ", "-")
        yield f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1


def links(page):
    """Each relative one as it is written, with its file and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page))):
        address = urlsplit(link)
        if not address.scheme:
            file = (page.parent / unquote(address.path)).resolve() if address.path else page
            yield link, file, address.fragment


def broken(page):
    def resolves(file, anchor):
        shown = file / "README.md" if file.is_dir() else file
        return shown.is_file() and anchor in anchors(shown) if anchor else file.exists()

    return [link for link, file, anchor in links(page) if not resolves(file, anchor)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    assert broken(page) == []


def test_the_readme_leads_to_every_page():
    linked = {file for _, file, _ in links(ROOT / "README.md")}
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md")} - linked == set()


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# `init`, twice\n# `init`, twice\n```sh\n# comment [a](in-a-block)\n```\n"
        "[b](#init-twice) [c](page.md#init-twice-1) [d](https://example.com/x) `[e](in-code)` [f](.)\n"
        "[g](#comment) ![h](gone.png) [`i`](page.md#init) [j](.#init-twice)\n"
    )
    assert broken(page) == ["#comment", "gone.png", "page.md#init", ".#init-twice"]
