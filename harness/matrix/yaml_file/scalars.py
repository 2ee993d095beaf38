"""Gives an unquoted value in a matrix file its type.

PyYAML's own rules would surprise a matrix's author: they read `010` as 8, `1:30` as 90, and the version `1.10` as 1.1.
"""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

from harness.matrix.yaml_file import key_paths, typos
from harness.matrix.yaml_file.key_paths import KeyPath

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,40}")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")


class Scalar(NamedTuple):
    value: Any
    typo: str | None = None
    """The error message, if the text was mistyped. `value` is then what the author most likely meant."""


# Both functions are cached because a file with thousands of rules repeats the same few words.
@functools.lru_cache(maxsize=1024)
def read_key(text: str) -> Scalar:
    """Read an unquoted key. A key is always text."""
    return Scalar(*typos.without_stray_characters(text, is_name=True))


@functools.lru_cache(maxsize=1024)
def read_value(text: str, keys: KeyPath) -> Scalar:
    """Read the unquoted value that `keys` lead to."""
    if not text and key_paths.needs_a_value(keys):
        return Scalar(None, typos.missing_value(keys[-1]))
    typo = None
    if not key_paths.holds_prose(keys):
        text, typo = typos.without_stray_characters(text, is_name=key_paths.holds_labels(keys))
    if items := typos.items_without_brackets(text, keys):
        message = f"a list needs brackets, as in [{', '.join(items)}]; if this is one value, quote it"
        return Scalar([_typed(item, as_text=False) for item in items], typo or message)
    if keys[-1:] == ("engine",) and (pair := typos.split_at_colon(text, keys)):
        return Scalar(None, typos.missing_space(pair[0]))
    return Scalar(_typed(text, key_paths.holds_text(keys)), typo)


def _typed(text: str, as_text: bool) -> Any:
    if text.lower() in ("", "~", "null"):
        return None
    if as_text:
        return text
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    if _FLOAT.fullmatch(text):
        return float(text)
    return BOOLEANS.get(text.lower(), text)
