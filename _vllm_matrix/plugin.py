"""The pytest11 entry point, which registers the real plugin, `harness.plugin.entry`.

The user's project may have its own package named `harness`. So ours is imported through `package_switch`, which
afterwards gives that name back to the project.
"""

from __future__ import annotations

import pytest

from _vllm_matrix import package_switch


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    with package_switch.use_ours():
        from harness.plugin import entry

        pluginmanager.register(entry)
