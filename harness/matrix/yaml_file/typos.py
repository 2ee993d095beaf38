"""Finds typing mistakes that YAML accepts with another meaning, or refuses without naming the cause.

The YAML is a *matrix* file, whose axes combine into tests. A *label* is the name of one value of an axis. `keys` are
the keys that lead from the top of the file to a value.
"""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Sequence

from harness.matrix.vocabulary import MODE_AXES
from harness.matrix.yaml_file import key_paths
from harness.matrix.yaml_file.key_paths import KeyPath

_CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
_CURLY_QUOTES_MESSAGE = "YAML and JSON do not treat curly quotes as quotes; type straight ones"
# Text copied from a web page may hold these. They look like a space or like nothing, and YAML reads them as letters.
_INVISIBLE = re.compile("[\u00a0\u00ad\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")
# A Chinese or Japanese input method types these in place of a comma and a colon.
_FULL_WIDTH = re.compile("[\uff0c\uff1a]")
_WORDS_WITH_COMMAS = re.compile(r"[\w./+-]+(, *[\w./+-]+)+,?")
# The axes whose labels never have a comma, so that a comma must separate two labels.
_AXES_WITHOUT_COMMAS = re.compile("|".join(["device", "workload", "entrypoint", r"\w*dtype", *MODE_AXES]))
_COLON_WITHOUT_SPACE = re.compile(r"([\w.-]+):([^\s:].*)")
# `${NAME}`, `$(command)`, and `$NAME` where it is a whole value or a whole part of a path or of a list of paths.
_SHELL_VARIABLE = re.compile(
    r"\$\{\{? *\w[^}]{0,80}\}+|\$\(\w[^)]{0,80}\)|(?<![^\s:/=,])\$[A-Z_][A-Z0-9_]+(?![^\s:/,])"
)


def syntax_hint(lines: Sequence[str]) -> str:
    """Return the likely cause of a YAML syntax error, to append to its message, or "" if none is known.

    `lines` are the line that the parser complained of, and then the lines above it, the nearest first.
    """
    faulty_line = lines[0] if lines else ""
    if re.match(r"[ -]*\t", faulty_line):
        return "; this line is indented with a tab: indent with spaces, not tabs"
    if faulty_line.startswith("```"):
        return "; leave out Markdown's fence lines"
    if any(re.search(r" --?[\w-]+[ =]['\"]?\{", line) for line in lines):
        return "; for a command with JSON that YAML does not take, write 'engine: |' and put the command below it"
    without_comments = [re.sub(r"(^| )#.*", "", line) for line in lines]
    if stray := _INVISIBLE.search("".join(without_comments)) or _FULL_WIDTH.search("".join(without_comments[:2])):
        return f"; {_stray_character(stray[0])}"
    for line in without_comments[:2]:
        if pair := _COLON_WITHOUT_SPACE.fullmatch(line.strip()):
            return f"; {missing_space(pair[1])}"
    if variable := shell_variable(faulty_line):
        return f"; {variable}"
    if "\t" in faulty_line:
        return "; this line has a tab: use spaces, not tabs"
    return curly_quotes_hint(faulty_line)


def curly_quotes_hint(text: str) -> str:
    """Return a sentence to append to an error message if `text` has curly quotes, or else ""."""
    return f"; {_CURLY_QUOTES_MESSAGE}" if set(_CURLY_QUOTES) & set(text) else ""


@functools.lru_cache(maxsize=1024)  # A file with thousands of rules repeats the same few keys.
def without_stray_characters(text: str, is_name: bool) -> tuple[str, str | None]:
    """Return unquoted text with look-alike characters corrected, and an error message if there were any.

    `is_name` says that the text is a key or a label. Other text, such as a log message, may have full-width commas.
    """
    if text.startswith(tuple(_CURLY_QUOTES)):
        return text.strip(_CURLY_QUOTES), _CURLY_QUOTES_MESSAGE
    if stray := _INVISIBLE.search(text):
        return _INVISIBLE.sub(" ", text).strip(), _stray_character(stray[0])
    if is_name and (stray := _FULL_WIDTH.search(text)):
        return unicodedata.normalize("NFKC", text), _stray_character(stray[0])
    return text, None


def _stray_character(character: str) -> str:
    name = unicodedata.name(character).lower()
    return f"YAML reads a {name} (U+{ord(character):04X}) as part of a word; retype this text, or quote it to keep it"


def items_without_brackets(text: str, keys: KeyPath) -> list[str] | None:
    """Return the items if `text` is a list of labels that lacks its brackets, as in `dtype: float16, bfloat16`."""
    if "," not in text or not key_paths.holds_labels(keys) or not _WORDS_WITH_COMMAS.fullmatch(text):
        return None
    # Some of vLLM's options take one value that has commas but no spaces, such as `0,1`.
    is_list = ", " in text or _AXES_WITHOUT_COMMAS.fullmatch(keys[-1])
    return re.findall(r"[^ ,]+", text) if is_list else None


def split_at_colon(text: str, keys: KeyPath) -> tuple[str, str] | None:
    """Split `key:value`, which YAML reads as one word. Under `stubs`, `module:attribute` is meant as one word."""
    found = _COLON_WITHOUT_SPACE.fullmatch(text)
    return (found[1], found[2]) if found and "stubs" not in keys else None


def comma_in_number(first: str, second: str, list_has_spaces: bool) -> str | None:
    """Return an error message if two list items, with only a comma between them, may be meant as one number.

    `[64,128]` is two numbers. But `[4,096]` has a leading zero, `[16,384]` spells a power of two, and `[0,5, 0,9]` has
    a space after some of its commas only. `list_has_spaces` says that another comma of the list has a space after it.
    """
    if not (re.fullmatch(r"[0-9]{1,3}", first) and re.fullmatch(r"[0-9]{1,3}", second)):
        return None
    has_thousands = len(second) == 3 and (second.startswith("0") or int(first + second).bit_count() == 1)
    if not (has_thousands or list_has_spaces):
        return None
    one_number = first + second if len(second) == 3 else f"{first}.{second}"
    return f"YAML reads {first},{second} as two values; write {one_number} for one, or '{first}, {second}' for two"


def shell_variable(text: str) -> str | None:
    """Return an error message if `text` refers to a variable or a command as a shell script would.

    The message quotes nothing, because the text may be a password with a dollar sign, or `${TOKEN:-secret}`.
    """
    if not _SHELL_VARIABLE.search(text):
        return None
    return (
        "a shell's variable or command is not expanded in a matrix; write the value itself, or export the variable "
        "before the run, since the engine inherits your environment. To pass this very text, put !!str before the value"
    )


def missing_space(key: str) -> str:
    return f"a space must follow the colon after {key!r}"


def missing_value(key: str) -> str:
    return f"{key!r} has no value; write 'true' to turn it on, or give it a value, or write 'null' to leave it unset"


def missing_colon(key: str) -> str:
    return (
        f"{key!r} has no value; if it belongs to a list, put the list in brackets; "
        "if it is part of the value before it, quote that value; if it is a flag, add ': true'"
    )
