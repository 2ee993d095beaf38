"""Lets a project that has its own package named `harness` run its tests together with matrices.

A matrix is a YAML file (`MatrixFile`) that expands into tests (`CaseItem`). In a run of matrices, `import harness`
gives vllm-matrix's package. This plugin switches the name to the project's package while the project's Python tests are
collected and run. `_vllm_matrix.package_switch` does the switching.
"""

from __future__ import annotations

from collections.abc import Generator

import pytest

from _vllm_matrix import package_switch
from harness.plugin.collection import CaseItem, MatrixFile


class ProjectImports:
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """pytest imports test modules and conftest files in this hook. It may collect a matrix in a nested call."""
        with package_switch.use_ours() if isinstance(collector, MatrixFile) else package_switch.use_projects():
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if isinstance(item, CaseItem):
            return (yield)
        with package_switch.use_projects():
            return (yield)
