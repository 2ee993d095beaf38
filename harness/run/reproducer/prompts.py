"""Writes long prompts briefly, so that the script that reproduces a failed test stays short enough to read.

The workloads cut their prompts from one text, which repeats where a prompt is longer. A script has that text once, and
each prompt is a slice of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

TEXT = "prose"
"""The name of the text in a script."""
MIN_PIECE = 16
"""A slice or a run of fewer tokens is written out."""
MIN_TEXT = 256


class PromptWriter:
    def __init__(self, prompts: Sequence[Sequence[int]]) -> None:
        """`prompts` are all those of the script."""
        longest = _as_text(max((each for each in prompts if len(each) >= MIN_TEXT), key=_variety, default=()))
        repeats = (at for at in range(1, len(longest)) if longest.startswith(longest[at:]))
        period = next((at for at in repeats if len(longest) - at >= MIN_PIECE), len(longest))
        self.text = list(map(ord, longest[:period]))
        """The tokens of the text. Empty if no prompt is long."""

    def source(self, prompt: Sequence[int]) -> str:
        return f"[{', '.join(self._pieces(_as_text(prompt)))}]"

    def _pieces(self, rest: str) -> Iterator[str]:
        text = _as_text(self.text)
        repeated = text * (len(rest) // max(len(text), 1) + 2)
        while rest:
            if (length := len(rest) - len(rest.lstrip(rest[0]))) >= MIN_PIECE:
                yield f"*[{ord(rest[0])}] * {length}"
            elif len(rest) >= MIN_PIECE and (start := repeated.find(rest[:MIN_PIECE])) >= 0:
                pairs = enumerate(zip(rest, repeated[start:], strict=False))
                length = next((at for at, (own, other) in pairs if own != other), len(rest))
                times = (start + length - 1) // len(text) + 1
                yield f"*{TEXT if times == 1 else f'({TEXT} * {times})'}[{start}:{start + length}]"
            else:
                length = 1
                yield str(ord(rest[0]))
            rest = rest[length:]


def _variety(prompt: Sequence[int]) -> tuple[int, int]:
    return len(set(prompt)), len(prompt)


def _as_text(tokens: Sequence[int]) -> str:
    """One character for each token, so that the methods of `str` can search them."""
    return "".join(map(chr, tokens))
