"""Takes a request through the checks of vLLM and of the platform, and stops it before the engine gets it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# From 0.32 on, vLLM's own complaints about a request have this base, which is no ValueError.
_CLIENT_ERROR = "VLLMClientError"


class _Admitted(BaseException):
    """No handler in vLLM catches it."""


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
        if isinstance(error, ValueError) or _CLIENT_ERROR in (base.__name__ for base in type(error).__mro__):
            return str(error)
        raise
    finally:
        del processor.add_request
    return None
