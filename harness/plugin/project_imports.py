"""In a run of matrices the name `harness` is ours. The project's own tests get it back while they load and run."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from _vllm_matrix import turns
from harness.plugin.collection import CaseItem, MatrixFile


class ProjectImports:
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Test modules and the deeper conftest files are imported here. A matrix may be collected within a folder."""
        with turns.ours() if isinstance(collector, MatrixFile) else turns.projects():
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if isinstance(item, CaseItem):
            return (yield)
        with turns.projects():
            return (yield)
