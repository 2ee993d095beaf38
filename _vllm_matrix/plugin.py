"""The pytest11 entry point. It registers `harness.plugin.entry`, and leaves the name `harness` as it found it."""

from __future__ import annotations

import pytest

from _vllm_matrix import turns


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    with turns.ours():
        from harness.plugin import entry

        # `-p harness.plugin.entry` may have come first.
        if not pluginmanager.has_plugin(entry.__name__):
            pluginmanager.register(entry)
