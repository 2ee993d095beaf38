"""Lets a command be pasted after `engine:` as it is, although YAML would not take the JSON in its arguments.

YAML does not know a shell's quotes. In `engine: vllm serve -cc '{"mode": 3}'` it takes the colon and space for the
start of a mapping, and refuses the file. So before the text is parsed, each such space is replaced by a character that
means nothing to YAML. Every position in the text stays the same.
"""

from __future__ import annotations

import re

_STAND_IN = "\U0010fffd"
"""A character for private use, which no matrix has a reason to contain."""
# An unquoted value goes on for as long as the lines are indented further than its key.
_COMMAND = re.compile(
    r"^\ufeff?(?P<indent> {0,200})(?P<item>- )?(?i:engine): +(?=-+\w|\w+=|(?:\S*/)?(?:vllm|python[\d.]*|env|export) )"
    r".*(?:\n(?P=indent)(?(item)  ) .*)*",
    re.MULTILINE,
)
_QUOTED_OR_COMMENT = re.compile(r"""(?P<quoted>'[^']*'|"(?:[^"\\]|\\.)*")| #.*""")
_MEANS_SOMETHING = re.compile(r"(?<=:) | (?=#)")


def protected(text: str) -> str:
    """Return the text of a matrix file in which YAML reads each pasted command as one value."""

    def within_quotes(found: re.Match[str]) -> str:
        return _MEANS_SOMETHING.sub(_STAND_IN, found[0]) if found["quoted"] else found[0]

    return _COMMAND.sub(lambda command: _QUOTED_OR_COMMENT.sub(within_quotes, command[0]), text)


def restored(value: str) -> str:
    """Return a value that YAML has read from `protected` text as it was typed."""
    return value.replace(_STAND_IN, " ")
