"""What an unquoted word in a matrix means, which turns on the keys that lead to it."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

from harness.matrix.yaml_file import typos

Keys = tuple[str, ...]
"""The keys that lead to a value, in lower case and with underscores.

A list adds none, since a single item may stand for one.
"""

# Where `1.10`, `010` and `true` mean the very text that was typed, if the key is one of ours.
_TEXT_KEYS = frozenset({"capability", "description", "match", "model", "name", "reason"})
_TEXT_BLOCKS = frozenset({"env", "packages", "versions"})
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,40}")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")
# A file with thousands of rules has the same few words at the same few places.
_remembered = functools.lru_cache(maxsize=1024)


class Word(NamedTuple):
    meaning: Any
    slip: str | None = None
    """If it was mistyped. Its meaning is then the likeliest."""


@_remembered
def option_name(typed: str) -> str:
    """`--Max-Model-Len` is `max_model_len`."""
    return typed.lower().removeprefix("--").replace("-", "_")


@_remembered
def below(keys: Keys, key: str) -> Keys:
    return keys if key == "<<" else (*keys, option_name(key))


@_remembered
def key(text: str) -> Word:
    return Word(*typos.of_a_word(text, ()))


@_remembered
def value(text: str, keys: Keys) -> Word:
    text, slip = typos.of_a_word(text, keys)
    if items := typos.unbracketed(text, keys):
        message = f"a list needs brackets, as in [{', '.join(items)}]; if this is one value, quote it"
        return Word([_typed(item, as_text=False) for item in items], message)
    if keys[-1:] == ("engine",) and (tight := typos.tight_colon(text, keys)):
        return Word(None, typos.needs_a_space(tight[0]))
    return Word(_typed(text, _is_text(keys)), slip)


@_remembered
def _is_text(keys: Keys) -> bool:
    named_as_text = _TEXT_KEYS.intersection(keys[-1:]) or _TEXT_BLOCKS.intersection(keys[-2:-1])
    return bool(named_as_text) and not _is_passed_on(_within_settings(keys))


def _within_settings(keys: Keys) -> Keys:
    """Drop the keys that lead to a variant, an included case or a device: their names are the user's choice."""
    match keys:
        case ("axes", _, _, *rest) | ("include", *rest) | ("devices", _, *rest):
            return tuple(rest)
    return keys


def _is_passed_on(keys: Keys) -> bool:
    """Whether a setting is data for vLLM or a plugin, in which a key such as `name` or `env` is not ours."""
    match keys:
        case ("engine", "speculative_config", "model") | ("engine", "model"):  # A model's name, like the case's own.
            return False
        case ("engine" | "call" | "prepare" | "then" | "assign" | "stubs", *_):
            return True
        case ("late", "stubs", *_) | ("check", "values", *_):
            return True
    return False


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
