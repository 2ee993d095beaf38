"""The exceptions that the harness raises in the child process that runs vLLM, to report something about the engine.

pytest's process receives only their class names. `harness/run/diagnosis/errors.py` maps each name to a kind of failure.
"""

from __future__ import annotations


class EngineCondition(Exception):
    """The base class. Any other exception that the harness's code raises is reported as a bug of the harness."""


class RequestRefused(EngineCondition):
    """The engine rejected a request before running it. If vLLM raised an error, that is this one's `__cause__`."""


class ServerFailed(EngineCondition):
    """`vllm serve` exited, or answered with an error.

    The real cause may be an error that one of its processes logged.
    """


class CannotExercise(EngineCondition):
    """A workload (a set of test requests) cannot run on this model or engine. That is not a failure of the device."""


class UnknownArgument(EngineCondition, ValueError, TypeError):
    """The test has an engine argument that this version of vLLM does not know.

    vLLM raises `ValueError` or `TypeError` for that, so a matrix's `expect` rule, which declares an expected
    failure, may name either of them.
    """


class EngineStalled(EngineCondition):
    """The engine takes steps, and yet runs none of the requests that wait. It would go on like that for ever."""


class UnreadableVllm(EngineCondition):
    """This release of vLLM has changed an internal that the harness depends on. That is no failure of the device."""


class NoMiniature(EngineCondition):
    """No miniature (a small model with random weights) can be made as asked. That is no failure of the device."""


class PrefillEngineFailed(ServerFailed):
    """The prefill engine of a pair has exited, or has answered with an error."""
