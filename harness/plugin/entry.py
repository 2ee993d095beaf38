"""The pytest11 entry point. It loads in every pytest run, so it only declares options until a matrix is asked for."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from harness.plugin import options


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    yield
    options.adopt_device_option(parser, args)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "matrix: a case of a vllm-matrix file; select them with -m matrix")
    if options.asks_for_matrices(config) or config.option.matrix_require:
        from harness.plugin.wiring import register

        register(config)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if not options.asks_for_matrices(config):
        return None
    from harness.plugin.worker_count import count_units

    return count_units(config)
