"""Takes over pytest-timeout's limit for a case, which then ends like any that passes a deadline.

That plugin would raise wherever we happen to be, or exit, and the case would get no result.
"""

from __future__ import annotations

import math
from typing import Any

import pytest

from harness.plugin.collection import CaseItem

GRACE_SECONDS = 30
"""For taking the stacks and ending the engine. After that pytest-timeout acts itself, as on a hook that hangs."""
_SETTINGS = pytest.StashKey[Any]()


class TimeLimit:
    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> bool | None:
        if not isinstance(item, CaseItem):
            return None
        item.stash[_SETTINGS] = settings
        return True

    def start(self, item: CaseItem) -> float:
        """The seconds that the case may take from now."""
        if (settings := item.stash.get(_SETTINGS, None)) is None:
            return math.inf
        item.config.hook.pytest_timeout_cancel_timer(item=item)  # Another plugin may be running the item again.
        others = item.config.pluginmanager.subset_hook_caller("pytest_timeout_set_timer", [self])
        others(item=item, settings=settings._replace(timeout=settings.timeout + GRACE_SECONDS))
        return float(settings.timeout)
