"""Finds the secrets in plain data, such as environment variables, a command line or a matrix (a YAML file of tests).

A value is a secret if its name says so, as with `HF_TOKEN` or `api-key`. A secret can also be a part of a value: the
password in a URL, the credentials in an HTTP header, or the word after `--api-key` in a command.
"""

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

PLACEHOLDER = re.compile(r"\*\*\*|hidden-\d+")
"""What replaces a secret: `***` in text, and `hidden-1` and so on in a test's id."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These mean a secret even as a part of a longer word, as in `PGPASSWORD`.
_SECRET_STEM = re.compile(r"passw|passphrase|secret|credential|(api|access|auth|private|licen[cs]e)key")
# These mean a secret only as whole words: `key` does, but `keyboard` does not.
_SECRET_WORDS = frozenset(
    {"token", "key", "keys", "pass", "pw", "pwd", "psk", "sk", "pat", "jwt", "creds", "sig", "signature"}
    | {"auth", "authorization", "bearer", "cookie", "cookies", "webhook"}
)
# With one of these words, `token` means a model's token, as in `eos_token`.
_TOKENIZER_WORDS = frozenset({"bos", "eos", "pad", "unk"})
# With one of these words, a number is a quantity and no secret, as in `max_token`.
_AMOUNT_WORDS = frozenset({"max", "min", "num", "per"})
# `PWD` is the shell's working folder. The next two are attributes of every vLLM platform. The rest hold ordinary words,
# which would be masked in all output: `RAY_AUTH_MODE=token`, and the names that a Buildkite pipeline gives its steps.
_HARMLESS_NAME = re.compile(r"^PWD$|\b(dispatch|ray_device)_key$|_(MODE|mode)$|^BUILDKITE_(STEP|GROUP)_KEY$")
# Such a value only turns something on or off, or chooses a mode. It is no secret, whatever its name.
_SWITCH = re.compile(r"true|false|none|null|auto|\d{1,3}", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.]+[kmg]?", re.IGNORECASE)

_MAY_CONTAIN_SECRET = re.compile("[@=:]|--")
# The password runs to the last `@`, because one that the user did not URL-encode may contain `@` or `/`.
_IN_URL = re.compile(r"(?<=://)(?:[^\s:/@]{0,200}:(?P<password>\S{1,500})|(?P<token>[^\s:/@]{1,500}))(?=@)")
_IN_PROXY = re.compile(r"(?<![^\s=])[\w.%+\\-]{1,200}:(?!//)(?P<password>\S{1,500})(?=@[\w.-]+(:\d+)?/?(\s|$))")
_NEXT_URL = re.compile(r"[,;|\"'](?=\w{1,20}://)|[\"'],")
_CURL_USER = re.compile(r"""(?<!\S)(?:-u|--user|--proxy-user)[ =]["']?[^\s:]{1,200}:(?!//)([^\s"']{1,500})""")

# An HTTP credential may follow the name of a scheme, as in `Basic dXNlcg==`.
# After `Authorization`, any word is taken for a scheme.
_KNOWN_SCHEME = r"(?i:Bearer|Basic|Token|Api-?Key|Negotiate|NTLM|OAuth)"
_SCHEME = rf"(?:(?:{_KNOWN_SCHEME}|(?:(?<=(?i:authorization)[=:])|(?<=(?i:authorization)[=:] ))[\w-]{{1,40}}) +)?"
_AFTER_SCHEME = re.compile(r"[A-Za-z][\w-]{0,40}(?: |%20)+(\S+)")
# This matches `--api-key x`, `?token=x` and `"password": "x"`. It is a lookahead, because one may be inside another.
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?=(?P<name>--[\w-]{1,80}(?= )|[\w-]{1,80}(?=["']? *=|["'] *:))["']? *[=:]? *"""
    rf"""(?:"(?P<double>[^"]{{1,4000}})"|'(?P<single>[^']{{1,4000}})'|{_SCHEME}(?P<value>[^\s&;,"'}}\[]{{1,4000}})))"""
)
# This matches `Name: value` as a line, in quotes, or in a list. A sentence such as "the key: it works" is no header.
_HEADER = re.compile(
    rf"""(?:^|(?<=["',;={{]))(?= *(?P<name>[\w-]{{1,80}}): *{_SCHEME}"""
    r"""(?:(?P<to_line_end>[^\s,;]{1,4000}) *\r?$|(?P<in_list>[^\s"',;}]{1,4000}) *["',;}]))""",
    re.MULTILINE,
)
_COOKIE_HEADER = re.compile(r"(?i:\bcookie) *[:=] *([^\n]{1,4000})")
_LIST_ENTRY = re.compile(r"(?:^|(?<=[,;\n])) *([\w.-]{1,80}) *[=:] *([^,;\n]{1,4000})")
_HARMLESS_HEADER = re.compile(r"(accept|content)(-\w+)?|user-agent|host|origin|referer", re.IGNORECASE)
_SHORTEST_HEADER_VALUE = 8


def is_secret(name: str, value: object) -> bool:
    """Whether a single value is a secret because of its name."""
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        return False
    text = str(value)
    if not text or _SWITCH.fullmatch(text) or PLACEHOLDER.fullmatch(text):
        return False
    # A number is a secret only if its name ends in a word such as `key`, since vLLM has settings such as
    # `long_prefill_token_threshold`. For text the word may be anywhere, since `AWS_ACCESS_KEY_ID` is half a credential.
    return _names_a_secret(name) if _NUMBER.fullmatch(text) else _mentions_a_secret(name)


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """Every secret in `value`, which is any nesting of mappings, lists and scalars. `name` is the key that holds it."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets_within(str(key))
            yield from secrets_in(item, str(key))
            if _names_a_secret(name) and not isinstance(item, Mapping):
                yield from secrets_in(item, name)
            if _names_headers(name) and isinstance(item, str):
                yield from _secrets_of_header(str(key), item)
    elif isinstance(value, (list, tuple)):
        for before, item in itertools.pairwise(["", *value]):
            is_flag = isinstance(before, str) and before.startswith("--") and "=" not in before
            yield from secrets_in(item, before if is_flag else name)
            if before in ("-u", "--user", "--proxy-user"):
                yield from _CURL_USER.findall(f"{before} {item}")
    else:
        if is_secret(name, value):
            yield from _forms_of(str(value))
        if isinstance(value, str):
            yield from _secrets_within(value)
            if _names_headers(name):
                yield from _secrets_of_header_list(value)


def secrets_of_matrix(file: Any) -> Iterator[str]:
    """Every secret in the data of a matrix file, which need not be valid.

    A matrix's `axes` list the values to combine into tests. An axis may instead map labels to groups of settings, and
    is then the exception to finding secrets by name. In `auth: {with_key: {...}}`, both the axis `auth` and the label
    `with_key` are words that the user chose for the report, and say nothing about the settings nested in them.
    """
    if not isinstance(file, Mapping):
        return
    sections = {str(key).lower(): value for key, value in file.items()}
    axes = sections.pop("axes", None)
    labelled = set()
    for axis, values in axes.items() if isinstance(axes, Mapping) else [("", axes)]:
        if isinstance(values, Mapping):
            labelled.add(axis.lower())
            yield from secrets_in([*values, *values.values()])
        else:
            yield from secrets_in(values, axis)
    for key in ("include", "exclude", "expect"):
        yield from secrets_in(_without_axes(sections.pop(key, None), labelled))
    yield from secrets_in(sections)


def _without_axes(entry: Any, axes: Collection[str]) -> Any:
    """An entry of `include`, `exclude` or `expect`, without the labels that it selects on these axes.

    These keys add tests, remove tests, and give tests' expected results.
    An entry picks its tests with `axis: label` pairs, either directly or under its `when` key.
    """
    if isinstance(entry, list):
        return [_without_axes(each, axes) for each in entry]
    if not isinstance(entry, Mapping):
        return entry
    kept = {key: value for key, value in entry.items() if key.lower() not in axes}
    return {key: _without_axes(value, axes) if key.lower() == "when" else value for key, value in kept.items()}


@functools.lru_cache(maxsize=4096)
def _mentions_a_secret(name: str) -> bool:
    words = _words(name)
    return any(map(_is_secret_word, words)) and _TOKENIZER_WORDS.isdisjoint(words) and not _HARMLESS_NAME.search(name)


@functools.lru_cache(maxsize=4096)
def _names_a_secret(name: str) -> bool:
    """Whether this is the name of the secret itself, like `api_key`, and not of a fact about it, like `key_size`."""
    words = _words(name)
    return _mentions_a_secret(name) and _is_secret_word(words[-1]) and _AMOUNT_WORDS.isdisjoint(words)


@functools.lru_cache(maxsize=4096)
def _names_headers(name: str) -> bool:
    """Whether this is the name of a list of HTTP headers or cookies, like `OTEL_EXPORTER_OTLP_HEADERS`."""
    return not {"header", "headers", "cookie", "cookies"}.isdisjoint(_words(name))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _is_secret_word(word: str) -> bool:
    return word in _SECRET_WORDS or word.endswith("token") or _SECRET_STEM.search(word) is not None


def _forms_of(secret: str) -> Iterator[str]:
    """The secret, and the forms in which a client may log it: URL-decoded, without its scheme, and base64-decoded."""
    with_scheme = _AFTER_SCHEME.fullmatch(secret)
    credential = with_scheme[1] if with_scheme else secret
    yield from (secret, credential, unquote(credential))
    with contextlib.suppress(ValueError):  # Only Basic credentials decode to `user:password`.
        user, _, password = base64.b64decode(unquote(credential).rstrip("=") + "==").decode().partition(":")
        if password and (user + password).isprintable():
            yield password


def _secrets_of_header_list(text: str) -> Iterator[str]:
    """For `a=1,b=2`, `a: 1; b: 2`, or one header on each line."""
    for name, value in _LIST_ENTRY.findall(text):
        yield from _secrets_of_header(name, value.strip())


def _secrets_of_header(name: str, value: str) -> Iterator[str]:
    """Services put keys in headers of any name, such as `x-honeycomb-team`. So every long value counts as a secret."""
    if len(value) >= _SHORTEST_HEADER_VALUE and not _HARMLESS_HEADER.fullmatch(name):
        yield from _forms_of(value)


def _secrets_within(text: str) -> Iterator[str]:
    """The secrets that are parts of `text`."""
    if not _MAY_CONTAIN_SECRET.search(text):  # This is a quick way out for the many plain words of a large matrix.
        return
    for part in _NEXT_URL.split(text) if "@" in text else ():
        for found in (*_IN_URL.finditer(part), *_IN_PROXY.finditer(part)):
            secret = found["password"] or found["token"]
            yield from (found[0], secret, unquote(secret))
            # An HTTP client sends a URL's user and password in base64, as Basic credentials.
            yield base64.b64encode(unquote(found[0]).encode(errors="replace")).decode()
    yield from _CURL_USER.findall(text)
    for found in (*_ASSIGNMENT.finditer(text), *_HEADER.finditer(text)):
        value = next(filter(None, found.groups()[1:]))
        if is_secret(found["name"], value):
            yield from _forms_of(value)
        if _names_headers(found["name"]):
            yield from _secrets_of_header_list(value)
    for cookies in _COOKIE_HEADER.findall(text):
        yield from _secrets_of_header_list(cookies.rstrip("\"'"))
    if text.lstrip().startswith("{"):  # vLLM also accepts a nested setting as JSON text.
        with contextlib.suppress(ValueError, RecursionError):
            yield from secrets_in(json.loads(text))
