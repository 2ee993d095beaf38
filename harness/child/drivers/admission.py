"""Tells a request that the engine does not accept from a request on which the engine fails.

A refusal is an error with which vLLM turns a request down on purpose, for example because it is too long.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ..exceptions import RequestRefused
from ..origin import is_explicit, is_on_purpose

# From vLLM 0.32 on, its errors about an invalid request derive from `VLLMClientError`, which is not a `ValueError`.
REFUSAL_TYPES = frozenset({"ValueError", "NotImplementedError", "VLLMClientError"})


class Admitted(BaseException):
    """Stops vLLM once it has accepted a request. It is no `Exception`, so that no handler in vLLM catches it."""


def is_refusal(error: Exception) -> bool:
    """Whether an error that was raised while a request was added means that the request is not accepted."""
    type_names = {base.__name__ for base in type(error).__mro__}
    return bool(type_names & REFUSAL_TYPES) and is_on_purpose(is_explicit(error), str(error), type_names)


@contextlib.contextmanager
def refused_before_a_step(engine: Any) -> Iterator[None]:
    """Turn a refusal into `RequestRefused`, but only if the `LLMEngine` has not begun an engine step.

    A call such as `LLM.embed` checks the requests and also runs them, so its `ValueError` may come from a kernel.
    """
    step = engine.step
    steps = []

    def counting_step(*args: object, **kwargs: object) -> object:
        steps.append(True)
        return step(*args, **kwargs)

    engine.step = counting_step
    try:
        yield
    except Exception as error:
        if is_refusal(error) and not steps:
            raise RequestRefused from error
        raise
    finally:
        engine.step = step


def refusal_of(engine: Any, add_request: Callable[[], object]) -> str | None:
    """The message with which `engine` refuses `add_request`, or None. The request is never run.

    `add_request` adds one request to `engine`. Once a request has passed all checks, vLLM hands it to the output
    processor before it queues it. So the processor's method is replaced by one that stops the call.
    """
    processor = getattr(engine, "output_processor", None)
    if processor is None:
        return None

    def stop(*args: object, **kwargs: object) -> None:
        raise Admitted

    processor.add_request = stop
    try:
        add_request()
    except Admitted:
        pass
    except Exception as error:
        if is_refusal(error):
            return str(error)
        raise
    finally:
        del processor.add_request
    return None
