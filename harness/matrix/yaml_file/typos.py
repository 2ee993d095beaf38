"""Slips that YAML reads without complaint as something else, or refuses in words that do not name them.

`keys` are those that lead to the text, in lower case and with underscores.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from harness.matrix.vocabulary import MODE_AXES

_CURLY = "\u2018\u2019\u201c\u201d\u201e"
_NO_BREAK = "\u00a0"
_NO_BREAK_SLIP = "a no-break space, as text copied from a page may have, is no space in YAML; type a plain one"
_PROSE = ("description", "reason", "prompts")
_WORDS = re.compile(r"[\w./+-]+(, *[\w./+-]+)+,?")
_NEVER_WITH_A_COMMA = re.compile("|".join(["device", "workload", "entrypoint", r"\w*dtype", *MODE_AXES]))
_TIGHT_COLON = re.compile(r"([\w.-]+):([^\s:].*)")


def curly_hint(text: str) -> str:
    return "; curly quotes are no quotes here, so type straight ones" if set(_CURLY) & set(text) else ""


def hint(lines: Sequence[str]) -> str:
    """For text that is not valid YAML, from the line at fault and then the one before it."""
    if any(re.match(r" *\t", line) for line in lines[:1]):
        return "; indent with spaces, not tabs"
    if any(line.startswith("```") for line in lines[:1]):
        return "; leave out Markdown's fence lines"
    if _NO_BREAK in "".join(lines):
        return f"; {_NO_BREAK_SLIP}"
    if tight := next(filter(None, (_TIGHT_COLON.fullmatch(line.strip()) for line in lines)), None):
        return f"; {needs_a_space(tight[1])}"
    return curly_hint("".join(lines[:1]))


def of_a_word(text: str, keys: Sequence[str]) -> tuple[str, str | None]:
    """The text without the characters that a page or an editor put around it, and what to say of those."""
    if keys and keys[-1] in _PROSE:
        return text, None
    if text.startswith(tuple(_CURLY)):
        return text.strip(_CURLY), "curly quotes are no quotes in YAML; type straight ones"
    if text.strip(_NO_BREAK) != text or f":{_NO_BREAK}" in text:
        return text.strip(_NO_BREAK + " "), _NO_BREAK_SLIP
    return text, None


def unbracketed(text: str, keys: Sequence[str]) -> list[str] | None:
    """The items of a list of labels that lacks its brackets."""
    if "," not in text or not _names_an_axis(keys) or not _WORDS.fullmatch(text):
        return None
    # Some of vLLM's options take one word with commas in it.
    return re.findall(r"[^ ,]+", text) if ", " in text or _NEVER_WITH_A_COMMA.fullmatch(keys[-1]) else None


def tight_colon(text: str, keys: Sequence[str]) -> tuple[str, str] | None:
    """The key and the value of `key:value`, which YAML takes for one word. A stub's name is such a word."""
    found = _TIGHT_COLON.fullmatch(text)
    return (found[1], found[2]) if found and "stubs" not in keys else None


def needs_a_space(key: str) -> str:
    return f"a space must follow the colon after {key!r}"


def takes_a_value(keys: Sequence[str]) -> bool:
    """Whether a key here that has no colon must be the rest of a list, as in `{dtype: float16, bfloat16}`."""
    return _names_an_axis(keys) or list(keys[-2:-1]) == ["engine"]


def _names_an_axis(keys: Sequence[str]) -> bool:
    match keys:
        case ("include", "fallback_logs"):
            return False
        case ("axes" | "exclude" | "include", _) | ("expect", "when", _):
            return True
    return False
