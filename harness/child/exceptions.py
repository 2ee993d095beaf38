"""Exceptions that the harness raises to say something of the engine. `run/diagnosis/errors.py` knows them by name."""

from __future__ import annotations


class EngineCondition(Exception):
    """The harness raises this on purpose, so it is never reported as a bug of the harness."""


class RequestRefused(EngineCondition):
    """The engine turned a request away before it ran. Raised from vLLM's own error, where there is one."""


class ServerFailed(EngineCondition):
    """`vllm serve` ended, or answered with an error. The real one may be among the incidents."""


class CannotExercise(EngineCondition):
    """A workload cannot be put to this model or engine, which says nothing of the device."""


class UnknownArgument(EngineCondition, ValueError, TypeError):
    """The case has an argument that this vLLM lacks. A rule may expect it as either of the errors that vLLM raises."""
