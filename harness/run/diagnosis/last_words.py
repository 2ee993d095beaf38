"""What a runtime printed just before it ended its process. It raises nothing, so these words are the only cause."""

from __future__ import annotations

import re
from dataclasses import dataclass

from harness.child import clipping
from harness.devices.errors import ErrorPatterns, Meaning

LINES = 8
"""How far back a known message may lie. Other workers print too, and a runtime may go on to report its core dump."""
CHARACTERS = 1000

# `faulthandler` prints this as a fatal signal arrives, and the other processes' complaints follow.
_FATAL_SIGNAL = re.compile(r"Fatal Python error: (Aborted|Segmentation fault|Bus error|Illegal instruction|Floating)")
# Colours, a progress bar that has left its line open, and the process's name as vLLM puts it before each line.
_DECORATION = re.compile(r"\x1b\[[\d;]*[A-Za-z]|^.{0,300}\[[\d:]+<[^\]]{0,60}\]|^\(\w+[^()]{0,60}pid=\d+\)")
_STACK = re.compile(r"frame #\d+: |Exception raised from |(PC: )?@ +0x|.{0,80}\*\*\* SIG|Compile with `TORCH_USE_")
# The process went on after these.
_SURVIVED = re.compile(r"\b(DEBUG|INFO|WARN|WARNING)\b|\bERROR \d\d-\d\d |\[[IW]\d* |Warning: |^vllm-matrix: ")
_UNCAUGHT = "what():"


@dataclass(frozen=True)
class LastWords:
    text: str
    meaning: Meaning | None


def last_words(output: str, patterns: ErrorPatterns) -> LastWords | None:
    """The gravest message that is known, or else that of an uncaught C++ exception, or else the very last line."""
    before = _FATAL_SIGNAL.split(output, maxsplit=1)[0]
    stripped = (_undecorated(line) for line in before.splitlines())
    recent = [line for line in stripped if line and not _STACK.match(line)][-LINES:]
    said = [line for line in reversed(recent) if not _SURVIVED.search(line)]
    meanings = [patterns.meaning(line) for line in said]
    for meaning in Meaning:
        if meaning in meanings:
            return _words(said[meanings.index(meaning)], meaning)
    uncaught = [line for line in said if line.startswith(_UNCAUGHT)]
    if uncaught or (said and said[0] == recent[-1]):
        return _words((uncaught or said)[0], None)
    return None


def shows_a_death(output: str) -> bool:
    """Whether some process met a fatal signal, though it may be nobody's child to report, as Ray's workers are."""
    return _FATAL_SIGNAL.search(output) is not None


def _undecorated(line: str) -> str:
    # Twice, since the colours come off first.
    return _DECORATION.sub("", _DECORATION.sub("", line)).strip()


def _words(line: str, meaning: Meaning | None) -> LastWords:
    return LastWords(clipping.head(line.removeprefix(_UNCAUGHT).strip(), CHARACTERS), meaning)
