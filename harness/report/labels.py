"""Says where the labels of a grid may wrap, and how wide they are.

A grid is the table of one matrix, and a label is the name of one value on an axis, such as `FULL_AND_PIECEWISE`. A
browser takes such a label for one word, and would break it at any letter.
"""

from __future__ import annotations

import html
import re

from harness.report.content.grid import Grid
from harness.report.text import plain

LABEL_CHARACTERS = 40
"""A longer label wraps."""
WORD_CHARACTERS = 24
"""A longer word may break at any letter."""
NAME_CHARACTERS = 18
"""A longer word may wrap at its capitals, as in `Gemma3ForConditionalGeneration`."""
GAP_CHARACTERS = 2
"""The space between two labels."""
_AFTER_WORD = re.compile(r"(?<=[ _/=+-])(?=[^\W_])|(?<=\.)(?=[^\W\d_])")
_AT_CAPITAL = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])")


def breakable(label: str) -> str:
    """Return the label as HTML that may wrap after each of its words."""
    return "<wbr>".join(map(html.escape, _words(label)))


def wrappable(label: str) -> str:
    """Return the label for an attribute. That cannot hold a `wbr`, so it has zero-width spaces instead."""
    return "\N{ZERO WIDTH SPACE}".join(_words(label))


def phone_headings(grid: Grid) -> list[str]:
    """Return each column's name for an attribute."""
    return [wrappable(grid.heading(column)) for column in grid.columns]


def widths(grid: Grid) -> list[tuple[int, int]]:
    """Return the least and the most characters that each axis down the side needs.

    Rows are laid out separately, and must align.
    """
    found = []
    for at, axis in enumerate(grid.row_axes):
        labels = {axis, *(row.labels[at] for row in grid.rows)}
        least = min(max(len(word) for label in labels for word in _words(label)), WORD_CHARACTERS)
        most = min(max(map(len, labels)), LABEL_CHARACTERS)
        found.append((least + GAP_CHARACTERS, most + GAP_CHARACTERS))
    return found


def _words(label: str) -> list[str]:
    words = _AFTER_WORD.split(plain(label))
    return [part for word in words for part in (_AT_CAPITAL.split(word) if len(word) > NAME_CHARACTERS else [word])]
