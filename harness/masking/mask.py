"""Replaces secrets in text with `***`: those added to a `Mask`, and anything that looks like an access token."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable
from urllib.parse import quote

MASK = "***"
SHORTEST = 4
"""Text is not searched for a shorter secret. `harness.results.redact` still masks one under a key like `token`."""
SHORTEST_IN_NAMES = 8
"""Keys of mappings, and labels (the names of values in a test's id), are not searched for a shorter secret.

They must be the same on every machine, and a password such as `test` would match some of them by chance.
"""

_SHAPES = re.compile(
    # These are the tokens of Hugging Face, GitHub, GitLab, NVIDIA, OpenAI-style APIs, Slack and AWS, and then any JWT.
    r"\b(?:(?:hf|gh[pousr])_[A-Za-z0-9]{30,}|(?:github_pat_|glpat-|nvapi-|sk-|xox[abp]-)(?=[\w-]{0,99}\d)[\w-]{20,}"
    r"|A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}\.[\w-]*)"
    r"|(?<=PRIVATE KEY-----)[\w\s+/=\\]{40,}"
    r"|(?<=://)[^/\s]{1,500}(?=@)"
    r"|(?<=Bearer )[\w.~+/=-]{16,}"
    # In the `query` and `header` patterns, the name before the secret stays visible.
    r"|(?P<query>[?&](?i:[\w-]{0,40}(?:token|password|secret|signature|api[-_]?key)|sig)=)[^\s&\"'#]+"
    r"|(?P<header>\b(?i:authorization|x-api-key)[\\\"']{0,3}[:=] ?b?[\\\"']{0,3}(?:[A-Za-z-]{1,20}(?: |%20))?)"
    r"(?![a-z]+\b(?![=+/]))[\w.~+/=%-]{12,}"
)
# A single quote is escaped in these ways by YAML and by a shell, and a space by a URL's query.
_OTHER_ESCAPES = {"'": ("''", "'\"'\"'"), " ": ("+",)}
_ELLIPSIS = re.compile(r"\.\.\.|…")
_LONGEST_FRAGMENT = 200
"""At most this many characters of a truncated secret are looked for beside an ellipsis."""


class Mask:
    """A growing set of secrets. It finds each one in text even where it has been escaped or truncated."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets: set[str] = set()
        self._lines: list[_SecretLine] = []
        self._starts: set[str] = set()
        self._ends: set[str] = set()
        """`_starts` and `_ends` have the secrets' prefixes and suffixes, for finding a truncated secret."""
        self.learn(secrets)

    def learn(self, secrets: Iterable[str]) -> None:
        """Add these secrets. Each line of one is masked by itself, since a log may put a prefix before every line."""
        for secret in set(secrets) - self._secrets:
            self._secrets.add(secret)
            lines = {line.strip() for line in _encodable(secret).splitlines()}
            for line in (line for line in lines if len(line) >= SHORTEST):
                self._lines.append(_SecretLine(line))
                for quoted in {line, repr(line)[1:-1], json.dumps(line)[1:-1]}:
                    self._starts.update(quoted[:length] for length in _lengths(quoted))
                    self._ends.update(quoted[-length:] for length in _lengths(quoted))

    def knows(self, value: str) -> bool:
        """Whether the whole of `value` is one of the added secrets."""
        return value in self._secrets and len(value) >= SHORTEST

    def text(self, text: str) -> str:
        """Mask free text, such as a message or a log."""
        return self._mask_truncated(self._masked(text, SHORTEST))

    def name(self, name: str) -> str:
        """Mask a key or a label. See `SHORTEST_IN_NAMES`."""
        return self._masked(name, SHORTEST_IN_NAMES)

    def _masked(self, text: str, shortest: int) -> str:
        text = _encodable(text)
        spans = sorted(span for each in self._lines if len(each.secret) >= shortest for span in each.spans(text))
        pieces, done = [], 0
        for start, end in spans:
            if start >= done:  # Otherwise this secret overlaps the previous one.
                pieces += [text[done:start], MASK]
            done = max(done, end)
        return _SHAPES.sub(
            lambda found: (found["query"] or found["header"] or "") + MASK, "".join(pieces) + text[done:]
        )

    def _mask_truncated(self, text: str) -> str:
        """Mask a secret's start before an ellipsis, and its end after one. pydantic and `reprlib` cut values so."""
        pieces, cuts = _ELLIPSIS.split(text), _ELLIPSIS.findall(text)
        for number in range(len(cuts)) if self._starts else ():
            before, after = pieces[number], pieces[number + 1]
            if start := next((n for n in _lengths(before) if before[-n:] in self._starts), 0):
                pieces[number] = before[:-start] + MASK
            if end := next((n for n in _lengths(after) if after[:n] in self._ends), 0):
                pieces[number + 1] = MASK + after[end:]
        return "".join(piece + cut for piece, cut in zip(pieces, [*cuts, ""], strict=True))


def _lengths(piece: str) -> range:
    """The lengths that a fragment of a secret at either end of `piece` could have, longest first."""
    return range(min(len(piece), _LONGEST_FRAGMENT), SHORTEST - 1, -1)


class _SecretLine:
    """Finds a secret whose punctuation has been escaped, once or more, for Python, JSON, YAML, a URL or a shell."""

    def __init__(self, secret: str) -> None:
        self.secret = secret
        self._longest_word = max(re.findall("[A-Za-z0-9]*", secret), key=len)

    def spans(self, text: str) -> list[tuple[int, int]]:
        return [found.span() for found in self._pattern.finditer(text)] if self._longest_word in text else []

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        if self.secret.isdecimal():  # Digits inside a longer number match only by chance.
            return re.compile(rf"(?<!\d){self.secret}(?!\d)")
        # Pair each character with the secret's own backslashes before it, since escaping adds more of them.
        pieces = re.findall(r"(\\*)([^\\]?)", self.secret)
        return re.compile("".join(_any_spelling(letter, len(backslashes)) for backslashes, letter in pieces))


def _any_spelling(letter: str, backslashes: int) -> str:
    """A pattern for one character and the backslashes before it, escaped up to three times."""
    escapes = rf"(?:\\|%5[Cc]){{{backslashes},{8 * backslashes + 7}}}"
    if not letter or (letter.isascii() and letter.isalnum()):
        return (escapes if backslashes else "") + letter
    codes = {
        json.dumps(letter)[1:-1].removeprefix("\\"),
        ascii(letter)[1:-1].removeprefix("\\"),
        quote(letter, safe=""),
    }
    spellings = sorted({letter, *codes, *_OTHER_ESCAPES.get(letter, ())} - {""}, key=len, reverse=True)
    return f"{escapes}(?i:{'|'.join(map(re.escape, spellings))})"


def _encodable(text: str) -> str:
    """Replace lone surrogates, which come from bytes that were not UTF-8 and cannot be written to a file."""
    return text.encode(errors="replace").decode()
