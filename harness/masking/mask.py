"""Hides known secrets in a text, however they are spelt there, and whatever has the shape of one."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable
from urllib.parse import quote

MASK = "***"
SHORTEST = 4
"""A shorter secret is masked where it stands under its name, but not hunted for in text."""
SHORTEST_IN_NAMES = 8
"""A password such as `test` is in many a key and label by chance, and those must be the same on every machine."""

_SHAPES = re.compile(
    r"\b(?:hf|gh[pousr])_[A-Za-z0-9]{30,}"
    r"|(?<=://)[^/\s]{1,500}(?=@)"
    r"|(?<=Bearer )[\w.~+/=-]{16,}"
    r"|(?P<kept>[?&](?i:[\w-]{0,40}(?:token|password|secret|signature|api[-_]?key)|sig)=)[^\s&\"'#]+"
)
_ALSO = {"'": ("''", "'\"'\"'"), " ": ("+",)}
_CUT = re.compile(r"\.\.\.|…")
_LONGEST_CUT = 200
"""Of a secret that was cut short, so much is looked for."""


class Mask:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets: set[str] = set()
        self._hunted: list[_SecretLine] = []
        self._starts: set[str] = set()
        self._ends: set[str] = set()
        self.learn(secrets)

    def learn(self, secrets: Iterable[str]) -> None:
        for secret in set(secrets) - self._secrets:
            self._secrets.add(secret)
            lines = {line.strip() for line in _encodable(secret).splitlines()}
            for line in (line for line in lines if len(line) >= SHORTEST):
                self._hunted.append(_SecretLine(line))
                for quoted in {line, repr(line)[1:-1], json.dumps(line)[1:-1]}:
                    self._starts.update(quoted[:length] for length in _lengths(quoted))
                    self._ends.update(quoted[-length:] for length in _lengths(quoted))

    def knows(self, value: str) -> bool:
        """Whether this is a secret, and no more than that."""
        return value in self._secrets and len(value) >= SHORTEST

    def text(self, text: str) -> str:
        return self._cut_short(self._masked(text, SHORTEST))

    def name(self, name: str) -> str:
        """For a key or a label."""
        return self._masked(name, SHORTEST_IN_NAMES)

    def _masked(self, text: str, shortest: int) -> str:
        text = _encodable(text)
        spans = sorted(span for each in self._hunted if len(each.secret) >= shortest for span in each.spans(text))
        pieces, done = [], 0
        for start, end in spans:
            if start >= done:  # Otherwise it overlaps the last one.
                pieces += [text[done:start], MASK]
            done = max(done, end)
        return _SHAPES.sub(lambda found: (found["kept"] or "") + MASK, "".join(pieces) + text[done:])

    def _cut_short(self, text: str) -> str:
        """Pydantic and `reprlib` quote a long value by its two ends, with dots between them."""
        pieces, cuts = _CUT.split(text), _CUT.findall(text)
        for number in range(len(cuts)) if self._starts else ():
            before, after = pieces[number], pieces[number + 1]
            if start := next((n for n in _lengths(before) if before[-n:] in self._starts), 0):
                pieces[number] = before[:-start] + MASK
            if end := next((n for n in _lengths(after) if after[:n] in self._ends), 0):
                pieces[number + 1] = MASK + after[end:]
        return "".join(piece + cut for piece, cut in zip(pieces, [*cuts, ""], strict=True))


def _lengths(piece: str) -> range:
    return range(min(len(piece), _LONGEST_CUT), SHORTEST - 1, -1)


class _SecretLine:
    """Finds a secret whose punctuation has been escaped, once or more, for Python, JSON, YAML, a URL or a shell."""

    def __init__(self, secret: str) -> None:
        self.secret = secret
        self._longest_word = max(re.findall("[A-Za-z0-9]*", secret), key=len)

    def spans(self, text: str) -> list[tuple[int, int]]:
        return [found.span() for found in self._pattern.finditer(text)] if self._longest_word in text else []

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        if self.secret.isdecimal():  # A number that is only part of another is there by chance.
            return re.compile(rf"(?<!\d){self.secret}(?!\d)")
        # Its own backslashes are among those that any character may have before it.
        pieces = re.findall(r"(\\*)([^\\]?)", self.secret)
        return re.compile("".join(_any_spelling(letter, len(backslashes)) for backslashes, letter in pieces))


def _any_spelling(letter: str, backslashes: int) -> str:
    escapes = rf"(?:\\|%5[Cc]){{{backslashes},{8 * backslashes + 7}}}"
    if not letter or (letter.isascii() and letter.isalnum()):
        return (escapes if backslashes else "") + letter
    codes = {
        json.dumps(letter)[1:-1].removeprefix("\\"),
        ascii(letter)[1:-1].removeprefix("\\"),
        quote(letter, safe=""),
    }
    spellings = sorted({letter, *codes, *_ALSO.get(letter, ())} - {""}, key=len, reverse=True)
    return f"{escapes}(?i:{'|'.join(map(re.escape, spellings))})"


def _encodable(text: str) -> str:
    """Half a surrogate pair, from bytes that were not UTF-8, could not be written out."""
    return text.encode(errors="replace").decode()
