"""Notices an engine that takes steps and makes no progress, so that a test need not wait for its whole deadline.

That happens when vLLM queues a request that the KV cache can never hold. An engine that is only slow has not stalled,
because its requests are running.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from ..readback.metrics import GENERATED_TOKENS, RUNNING_REQUESTS, WAITING_REQUESTS

CHECK_SECONDS = 3.0
"""The time between two readings of vLLM's metrics."""
STALLED_CHECKS = 10
"""The number of readings in a row that must show no progress. A request may wait a while, such as for its grammar."""


class ProgressWatch:
    """Watches the wait for one batch of requests."""

    def __init__(self, metrics: Callable[[], Mapping[str, float]], wait_for_the_step: Callable[[], object]) -> None:
        """`wait_for_the_step` must return only once the engine has finished the step that it is taking."""
        self._metrics = metrics
        self._wait_for_the_step = wait_for_the_step
        self._checked = time.monotonic()
        self._stalled_checks = 0
        self._generated: float | None = None

    def is_stalled(self) -> bool:
        """Call this after each step. Without vLLM's statistics, it never finds a stall."""
        if time.monotonic() - self._checked < CHECK_SECONDS:
            return False
        metrics = self._metrics()
        generated_before, self._generated = self._generated, metrics.get(GENERATED_TOKENS)
        only_waits = metrics.get(WAITING_REQUESTS) and metrics.get(RUNNING_REQUESTS) == 0
        if only_waits and self._generated == generated_before:
            # The metrics describe the last step that ended. A long one, such as one that compiles, may be under way.
            self._wait_for_the_step()
            self._stalled_checks += 1
        else:
            self._stalled_checks = 0
        self._checked = time.monotonic()
        return self._stalled_checks >= STALLED_CHECKS
