"""The plugin's first module. It loads in every pytest run, so it only declares options until a matrix is asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Generator

import pytest

from _vllm_matrix import turns
from harness import hookspecs
from harness.plugin import options


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    yield
    options.adopt_device_option(parser, args)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "matrix: a case of a vllm-matrix file; select them with -m matrix")
    if options.asks_for_matrices(config) or config.option.matrix_require:
        _take_name(config)
        from harness.plugin.wiring import register

        register(config)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if not options.asks_for_matrices(config):
        return None
    with turns.ours():
        from harness.plugin.worker_count import count_units

        return count_units(config)


def _take_name(config: pytest.Config) -> None:
    """Make `harness` our package until the run ends: a conftest file may have imported the project's own."""
    turn = contextlib.ExitStack()
    turn.enter_context(turns.ours())
    config.add_cleanup(turn.close)
