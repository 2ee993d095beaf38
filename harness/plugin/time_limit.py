"""Applies pytest-timeout's limit to a case, so that a case that runs too long gets the status `timeout`.

By itself, pytest-timeout raises an exception anywhere in the harness, or exits the process, and the case would get no
result. So the harness enforces the limit, and starts pytest-timeout's timer with some extra time as a last resort.

A case is one test: one combination of a matrix's values.
"""

from __future__ import annotations

import math
from typing import Any

import pytest

from harness.plugin.collection import CaseItem

GRACE_SECONDS = 30
"""The extra time, in which we collect the engine's stack traces and stop it."""
_SETTINGS = pytest.StashKey[Any]()


class TimeLimit:
    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        """Save a case's timeout settings for `start`. Returning True keeps pytest-timeout from starting its timer."""
        if not isinstance(item, CaseItem):
            return None
        item.stash[_SETTINGS] = settings
        return True

    def start(self, item: CaseItem) -> float:
        """Start pytest-timeout's timer, and return the seconds that the case may take from now."""
        if (settings := item.stash.get(_SETTINGS, None)) is None:
            return math.inf
        item.config.hook.pytest_timeout_cancel_timer(item=item)  # A plugin that reruns failures leaves it running.
        others = item.config.pluginmanager.subset_hook_caller("pytest_timeout_set_timer", [self])
        others(item=item, settings=settings._replace(timeout=settings.timeout + GRACE_SECONDS))
        return float(settings.timeout)
