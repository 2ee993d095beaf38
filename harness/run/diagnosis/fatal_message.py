"""Finds the message that a device's runtime printed just before it ended its process.

A runtime that aborts raises no Python exception, so this message is the only cause that there is.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from harness.child import clipping
from harness.devices.errors import ErrorPatterns, Meaning

LINES = 8
"""How many of the last lines are searched. Other workers print too, and a runtime may report its core dump."""
CHARACTERS = 1000
"""A longer message is cut to this length."""

# `faulthandler` prints this when a fatal signal arrives. What follows it are stacks, and other processes' errors.
_FATAL_SIGNAL = re.compile(r"Fatal Python error: (Aborted|Segmentation fault|Bus error|Illegal instruction|Floating)")
# What may come before a line's text: colour codes, an unfinished progress bar, and the process name that vLLM adds.
_DECORATION = re.compile(r"\x1b\[[\d;]*[A-Za-z]|^.{0,300}\[[\d:]+<[^\]]{0,60}\]|^\(\w+[^()]{0,60}pid=\d+\)")
_STACK = re.compile(r"frame #\d+: |Exception raised from |(PC: )?@ +0x|.{0,80}\*\*\* SIG|Compile with `TORCH_USE_")
# Ordinary log lines. The process went on running after printing one.
_SURVIVED = re.compile(
    r"\b(DEBUG|INFO|WARN|WARNING)\b|\bERROR \d\d-\d\d |\[[IW]\d* |Warning: |^warnings\.warn\(|^vllm-matrix: "
)
# The C++ runtime prints this before the message of an uncaught exception.
_UNCAUGHT = "what():"


@dataclass(frozen=True)
class FatalMessage:
    text: str
    meaning: Meaning | None
    """What the message means, such as a lack of memory. None if it matches none of the device's error patterns."""


def fatal_message(output: str, patterns: ErrorPatterns) -> FatalMessage | None:
    """Return the most telling line that matches `patterns`, else an uncaught C++ exception, else the last line."""
    before = _FATAL_SIGNAL.split(output, maxsplit=1)[0]
    stripped = (_undecorated(line) for line in before.splitlines())
    recent = [line for line in stripped if line and not _STACK.match(line)][-LINES:]
    candidates = [line for line in reversed(recent) if not _SURVIVED.search(line)]
    if found := patterns.most_telling(candidates):
        return _message(*found)
    uncaught = [line for line in candidates if line.startswith(_UNCAUGHT)]
    if uncaught or (candidates and candidates[0] == recent[-1]):
        return _message((uncaught or candidates)[0], None)
    return None


def shows_a_fatal_signal(output: str) -> bool:
    """Whether any process got a fatal signal. Ray starts its workers, so their exits show only in the output."""
    return _FATAL_SIGNAL.search(output) is not None


def _undecorated(line: str) -> str:
    # The first pass removes colour codes. Only then is a process name at the start of the line.
    return _DECORATION.sub("", _DECORATION.sub("", line)).strip()


def _message(line: str, meaning: Meaning | None) -> FatalMessage:
    return FatalMessage(clipping.head(line.removeprefix(_UNCAUGHT).strip(), CHARACTERS), meaning)
