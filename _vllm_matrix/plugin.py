"""The pytest11 entry point, which registers the real plugin, `harness.plugin.entry`.

The user's project may have its own package named `harness`. So ours is imported through `turns`, which afterwards
gives that name back to the project.
"""

from __future__ import annotations

import pytest

from _vllm_matrix import turns


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    with turns.ours():
        from harness.plugin import entry

        pluginmanager.register(entry)
