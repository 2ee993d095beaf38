"""Stops a user's hook that runs past its deadline.

The hook runs in pytest's main thread, as every pytest hook does. When its time is up, a watchdog thread sends that
thread a signal, whose handler raises `HookTimeout` inside the hook. This also ends a `time.sleep`, and makes
`subprocess.run` kill its subprocess.

A hook that is blocked inside a driver's library never sees the signal. Python cannot run a handler during that call.
The next test must not get a device that such a hook may still reset, so the watchdog then ends the whole process. The
results stored so far are safe on disk.
"""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from typing import TypeVar

import pytest

STUCK_SECONDS = 10
"""A hook is interrupted once a second for this long, before the process is ended."""
# SIGALRM is not free: pytest-timeout uses it, and a hook may do so too.
_SIGNAL = signal.SIGRTMIN

T = TypeVar("T")


class HookTimeout(BaseException):
    """Raised inside a hook whose time is up. It is not an `Exception`, so that a retry loop does not swallow it."""


def call_with_deadline(hook: Callable[[], T], seconds: float, before_exit: Callable[[], None]) -> T:
    """Return `hook()`, or raise `HookTimeout` after `seconds`. `before_exit` is called if the process must be ended."""
    finished = threading.Event()
    is_running = True
    # Python runs signal handlers only in the main thread, and some kinds of xdist worker run pytest in another.
    can_interrupt = threading.current_thread() is threading.main_thread()
    hook_thread = threading.get_ident()

    def interrupt(number: int, frame: object) -> None:
        if is_running:
            raise HookTimeout

    def watch() -> None:
        if finished.wait(seconds):
            return
        for _ in range(STUCK_SECONDS):
            if can_interrupt:
                signal.pthread_kill(hook_thread, _SIGNAL)
            if finished.wait(1):
                return
        try:
            before_exit()
        finally:
            os._exit(pytest.ExitCode.INTERRUPTED)

    previous_handler = signal.signal(_SIGNAL, interrupt) if can_interrupt else None
    watchdog = threading.Thread(target=watch, name="vllm-matrix hook watchdog", daemon=True)
    try:
        watchdog.start()
        return hook()
    finally:
        is_running = False
        finished.set()
        watchdog.join()
        if can_interrupt:
            signal.signal(_SIGNAL, previous_handler)
