"""The pytest hooks that are always installed.

This module loads in every pytest run of the Python environment, even one without matrices. So it only
declares options and hooks, and imports the rest of the plugin when a run asks for matrices: when it has
`-m matrix` or `--matrix-shipped`, or names a matrix file.

A matrix is a YAML file that expands into tests, called cases. The user's project may also have a package named
`harness`. Inside `package_switch.use_ours()`, that name imports vllm-matrix's package.
"""

from __future__ import annotations

import contextlib
from collections.abc import Generator

import pytest

from _vllm_matrix import package_switch
from harness import hookspecs
from harness.plugin import options


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    yield  # Conftest files may declare `--device`, so they must be loaded first.
    options.adopt_device_option(parser, args)  # This makes `--device` mean `--matrix-device`, such as `cuda`.


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    """Mask secrets in everything that a run of matrices prints."""
    if not (options.asks_for_matrices(config) or config.option.matrix_require):
        return (yield)
    with package_switch.use_ours():
        from harness.plugin.masked_reports import masked_run
    with masked_run(config):
        return (yield)


def pytest_configure(config: pytest.Config) -> None:
    """`--matrix-require` turns the plugin on too, because it must fail a run that selects no matrix."""
    config.addinivalue_line("markers", "matrix: a case of a vllm-matrix file; select them with -m matrix")
    if options.asks_for_matrices(config) or config.option.matrix_require:
        _use_our_package_until_exit(config)
        from harness.plugin.wiring import register  # It registers the plugin's other objects with pytest.

        register(config)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """Make `-n auto` start one worker for each accelerator, and not one for each processor core."""
    if not options.asks_for_matrices(config):
        return None
    with package_switch.use_ours():
        from harness.plugin.worker_count import count_units

        return count_units(config)  # A unit is one card or chip.


def _use_our_package_until_exit(config: pytest.Config) -> None:
    """Make `import harness` give our package until the run ends. The project may have a package of that name too."""
    stack = contextlib.ExitStack()
    stack.enter_context(package_switch.use_ours())
    config.add_cleanup(stack.close)
