"""Which values are secrets: those under a name that says so, and those within a URL, a header or a command."""

from __future__ import annotations

import base64
import contextlib
import functools
import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

STAND_IN = re.compile(r"\*\*\*|hidden-\d+")
"""What stands where a secret was: in a text, and in an axis's label."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ALWAYS = re.compile(r"passw|passphrase|secret|credential|(api|access|private|licen[cs]e)key")
# These have other senses too, above all in vLLM's own names.
_OFTEN = frozenset(
    {"token", "key", "keys", "pass", "pwd", "auth", "authorization", "pat", "cookie", "sig", "signature"}
)
_OF_A_TOKENIZER = frozenset({"bos", "eos", "pad", "unk"})
_OF_AN_AMOUNT = frozenset({"max", "min", "num", "per"})
# The shell's working folder, and two attributes of every vLLM platform.
_KNOWN_HARMLESS = re.compile(r"^PWD$|\b(dispatch|ray_device)_key$")
_SWITCH = re.compile(r"true|false|none|null|auto|\d{1,3}", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.]+[kmg]?", re.IGNORECASE)

_MAY_HOLD_ONE = re.compile("[@=:]|--")
# To the last `@`, since a password that was not quoted may have one, or a slash.
_IN_URL = re.compile(r"(?<=://)(?:[^\s:/@]{0,200}:(?P<password>\S{1,500})|(?P<token>[^\s:/@]{1,500}))(?=@)")
_IN_PROXY = re.compile(r"(?<![^\s=])[\w.%+\\-]{1,200}:(?!//)(?P<password>\S{1,500})(?=@[\w.-]+(:\d+)?/?(\s|$))")
_NEXT_URL = re.compile(r"[,;|\"'](?=\w{1,20}://)|[\"'],")
# `--api-key x`, `?token=x` and `"password": "x"`. It only looks ahead, since one may lie within another's value.
_ASSIGNED = re.compile(
    r"""(?<![\w-])(?=(?P<name>--[\w-]{1,80}(?= )|[\w-]{1,80}(?=["']? *=|["'] *:))["']? *[=:]? *"""
    r"""(?:"(?P<double>[^"]{1,4000})"|'(?P<single>[^']{1,4000})'|(?P<bare>[^\s&;,"'}\[]{1,4000})))"""
)
_HEADER = re.compile(r"^ *(?P<name>[\w-]{1,80}): *(?P<bare>(?:Bearer |Basic )?\S{1,4000}) *$", re.MULTILINE)
_SCHEME_OF_AUTHORIZATION = re.compile(r"(?:Bearer|Basic) +(\S+)", re.IGNORECASE)


def is_secret(name: str, value: object) -> bool:
    """Whether a single value is a secret because of its name."""
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        return False
    text = str(value)
    if not text or _SWITCH.fullmatch(text) or STAND_IN.fullmatch(text):
        return False
    # `long_prefill_token_threshold` is a number like any other, and `AWS_ACCESS_KEY_ID` is half of a credential.
    return _is_a_credential(name) if _NUMBER.fullmatch(text) else _speaks_of_one(name)


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """Every secret in some plain data."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _within(str(key))
            yield from secrets_in(item, str(key))
            if _is_a_credential(name) and not isinstance(item, Mapping):
                yield from secrets_in(item, name)
    elif isinstance(value, (list, tuple)):
        for before, item in itertools.pairwise(["", *value]):
            is_flag = isinstance(before, str) and before.startswith("--") and "=" not in before
            yield from secrets_in(item, before if is_flag else name)
    else:
        if is_secret(name, value):
            yield str(value)
            if found := _SCHEME_OF_AUTHORIZATION.fullmatch(str(value)):
                yield found[1]
        if isinstance(value, str):
            yield from _within(value)


def secrets_of_matrix(file: Any) -> Iterator[str]:
    """Of a matrix file's data, valid or not. A label is the user's own word, and so says nothing of what it names."""
    if not isinstance(file, Mapping):
        return
    blocks = {str(key).lower(): value for key, value in file.items()}
    axes = blocks.pop("axes", None)
    labelled = set()
    for axis, values in axes.items() if isinstance(axes, Mapping) else [("", axes)]:
        if isinstance(values, Mapping):
            labelled.add(axis.lower())
            yield from secrets_in([*values, *values.values()])
        else:
            yield from secrets_in(values, axis)
    for key in ("include", "exclude", "expect"):
        yield from secrets_in(_without(blocks.pop(key, None), labelled))
    yield from secrets_in(blocks)


def _without(entry: Any, axes: Collection[str]) -> Any:
    """An entry of `include`, `exclude` or `expect`, less its choices on these axes."""
    if isinstance(entry, list):
        return [_without(each, axes) for each in entry]
    if not isinstance(entry, Mapping):
        return entry
    kept = {key: value for key, value in entry.items() if key.lower() not in axes}
    return {key: _without(value, axes) if key.lower() == "when" else value for key, value in kept.items()}


@functools.lru_cache(maxsize=4096)
def _speaks_of_one(name: str) -> bool:
    words = _words(name)
    return any(map(_says_secret, words)) and _OF_A_TOKENIZER.isdisjoint(words) and not _KNOWN_HARMLESS.search(name)


@functools.lru_cache(maxsize=4096)
def _is_a_credential(name: str) -> bool:
    """Whether the name is that of the secret itself, and not of something about it."""
    words = _words(name)
    return _speaks_of_one(name) and _says_secret(words[-1]) and _OF_AN_AMOUNT.isdisjoint(words)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _says_secret(word: str) -> bool:
    return word in _OFTEN or word.endswith("token") or _ALWAYS.search(word) is not None


def _within(text: str) -> Iterator[str]:
    if not _MAY_HOLD_ONE.search(text):  # A matrix may have very many plain words.
        return
    for part in _NEXT_URL.split(text) if "@" in text else ():
        for found in (*_IN_URL.finditer(part), *_IN_PROXY.finditer(part)):
            secret = found["password"] or found["token"]
            yield from (found[0], secret, unquote(secret))
            # As an HTTP client sends it.
            yield base64.b64encode(unquote(found[0]).encode(errors="replace")).decode()
    for found in (*_ASSIGNED.finditer(text), *_HEADER.finditer(text)):
        value = next(filter(None, found.groups()[1:]))
        if is_secret(found["name"], value):
            bare = _SCHEME_OF_AUTHORIZATION.sub(r"\1", value)
            yield from (bare, unquote(bare))
    if text.lstrip().startswith("{"):  # vLLM takes a nested setting as JSON text too.
        with contextlib.suppress(ValueError, RecursionError):
            yield from secrets_in(json.loads(text))
