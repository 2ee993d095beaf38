"""Tells a request that vLLM or the platform turns away from one that the engine fails on."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ..stops import RequestRefused

# From 0.32 on, vLLM's own complaints about a request have the last of these as their base, which is no ValueError.
_REFUSALS = frozenset({"ValueError", "NotImplementedError", "VLLMClientError"})


class _Admitted(BaseException):
    """No handler in vLLM catches it."""


def is_refusal(error: Exception) -> bool:
    """For an error that was raised as a request was added."""
    return any(base.__name__ in _REFUSALS for base in type(error).__mro__)


@contextlib.contextmanager
def refused_before_a_step(engine: Any) -> Iterator[None]:
    """An engine in this process raises a kernel's `ValueError` from the very call that checks the requests."""
    step = engine.step
    steps = []

    def stepping(*args: object, **kwargs: object) -> object:
        steps.append(True)
        return step(*args, **kwargs)

    engine.step = stepping
    try:
        yield
    except Exception as error:
        if is_refusal(error) and not steps:
            raise RequestRefused from error
        raise
    finally:
        engine.step = step


def refusal(engine: Any, submit: Callable[[], object]) -> str | None:
    """`submit` adds one request to `engine`, whose output processor is the first to hear of one that is admitted."""
    processor = getattr(engine, "output_processor", None)
    if processor is None:
        return None

    def admit(*args: object, **kwargs: object) -> None:
        raise _Admitted

    processor.add_request = admit
    try:
        submit()
    except _Admitted:
        pass
    except Exception as error:
        if is_refusal(error):
            return str(error)
        raise
    finally:
        del processor.add_request
    return None
