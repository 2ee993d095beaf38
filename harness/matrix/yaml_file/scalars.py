"""Gives an unquoted value in a matrix file its type.

PyYAML's own rules would surprise a matrix's author: they read `010` as 8, `1:30` as 90, and the version `1.10` as 1.1.

A *matrix* is a YAML file that describes tests. `keys` are the keys that lead from the top of the file to the value.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from harness.matrix.yaml_file import key_paths, typos
from harness.matrix.yaml_file.key_paths import KeyPath

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,40}")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")


@functools.lru_cache(maxsize=1024)  # A file with thousands of rules repeats the same few words.
def read_value(text: str, keys: KeyPath) -> tuple[Any, str | None]:
    """Read the unquoted value that `keys` lead to. Return it, and an error message if it was mistyped.

    A mistyped value is returned as its author most likely meant it.
    """
    if not text and key_paths.needs_a_value(keys):
        return None, typos.missing_value(keys[-1])
    typo = None
    if not key_paths.holds_prose(keys):
        text, typo = typos.without_stray_characters(text, is_name=key_paths.holds_labels(keys))
    if items := typos.items_without_brackets(text, keys):
        message = f"a list needs brackets, as in [{', '.join(items)}]; if this is one value, quote it"
        return [_typed(item, as_text=False) for item in items], typo or message
    if keys[-1:] == ("engine",) and (pair := typos.split_at_colon(text, keys)):
        return None, typos.missing_space(pair[0])
    return _typed(text, key_paths.holds_text(keys)), typo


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
