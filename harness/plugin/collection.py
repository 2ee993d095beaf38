"""Collects matrix files for pytest: each file becomes a collector, and each of its cases becomes a test item.

A case is one test: one combination of a matrix's values. It is `blocked` if it could not be tested, as on a broken
device.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.errors import UserError
from harness.matrix import loader
from harness.matrix.cases.case import Case, Matrix
from harness.matrix.vocabulary import MODE_AXES, device_name, unknown
from harness.plugin import options
from harness.report.text import plain
from harness.results.reading import display_status
from harness.results.record import CaseResult


def selected_devices(config: pytest.Config) -> list[str]:
    """The devices that `--device` names, each once. Empty if the option was not given."""
    typed = config.option.matrix_device or ()
    return list(dict.fromkeys(device_name(name) for value in typed for name in value.split(",")))


def widen_arguments(config: pytest.Config) -> None:
    """If the command line names no path, make pytest search the matrix folders, even if `testpaths` omits them."""
    if config.args_source == pytest.Config.ArgsSource.ARGS:
        return
    if config.option.matrix_shipped:  # The user asks for the matrices that are installed with this package.
        config.args = [str(loader.shipped())]
    elif config.args_source == pytest.Config.ArgsSource.TESTPATHS:
        folders = [config.rootpath / folder for folder in config.getini("matrix_paths")]
        searched = [config.rootpath / argument for argument in config.args]
        config.args += [str(f) for f in folders if f.is_dir() and not any(map(f.is_relative_to, searched))]


class CaseItem(pytest.Item):
    """The pytest item of one case.

    The case runs in `setup`, and `runtest` only reports its outcome. The reason is that a `blocked` case must show as
    an error, and pytest reports an error only for a failure during setup.
    """

    def __init__(self, *, case: Case, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.case = case
        self._outcome_and_reason: tuple[str | None, str] = None, ""

    def setup(self) -> None:
        if self.config.getoption("setuponly", False):
            return
        record: CaseResult = self.config.pluginmanager.get_plugin("matrix-executor").run(self)  # type: ignore[union-attr]
        # These go into JUnit files: the status, the attention backend and modes that really ran, and any caveats.
        self.user_properties[:] = [
            ("status", display_status(record)),
            *((axis, record.effective.get(axis) or "unknown") for axis in MODE_AXES),
            *((mark, "true") for mark in ("unverified", "flaky", "contract", "simulated") if getattr(record, mark)),
        ]
        self._outcome_and_reason = record.outcome, plain(record.reason or "")
        if record.outcome == "skipped":
            raise pytest.skip.Exception(self._outcome_and_reason[1], _use_item_location=True)
        if record.outcome == "error":
            pytest.fail(self._outcome_and_reason[1], pytrace=False)

    def runtest(self) -> None:
        outcome, reason = self._outcome_and_reason
        if outcome == "xfailed":
            pytest.xfail(reason)
        if outcome != "passed":
            pytest.fail(reason, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class MatrixFile(pytest.File):
    """The pytest collector of one matrix file."""

    def collect(self) -> Iterator[CaseItem]:
        collection: Collection = self.config.pluginmanager.get_plugin("matrix-collection")  # type: ignore[assignment]
        try:
            matrix = collection.load(self.path)
        except UserError as error:
            raise self.CollectError(plain(str(error))) from None
        self.add_marker("matrix")
        for case in matrix.cases:
            yield CaseItem.from_parent(self, name=case.id, case=case)


class Collection:
    """The pytest plugin that picks the matrix files, loads them, and deselects the cases of other devices."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._folders: list[str] = config.getini("matrix_paths")
        self._named_files = {os.path.normpath(path) for path in options.named_files(config)}
        self._wants_every_matrix = options.wants_every_matrix(config)
        self.matrices: dict[str, Matrix] = {}
        """The matrices that have been loaded, by name."""

    def wants(self, path: Path) -> bool:
        """Whether a file that pytest has come across is a matrix that this run asks for."""
        if path.suffix.lower() not in loader.SUFFIXES:
            return False
        if os.path.normpath(path) in self._named_files:
            return True
        shipped = self._config.option.matrix_shipped and any(
            path.is_relative_to(os.path.normpath(self._config.invocation_params.dir / arg)) for arg in self._config.args
        )
        return bool(shipped or (self._wants_every_matrix and loader.name_below(path, self._folders)))

    def load(self, path: Path) -> Matrix:
        """Load a matrix file. Raises `UserError` if it is invalid, or if another file has its name."""
        matrix = loader.load(path, self._folders)
        if not matrix.cases:  # A file that only declares devices is not listed in the results.
            return matrix
        other = self.matrices.setdefault(matrix.name, matrix)
        if other.path != path:
            raise UserError(f"{path}:1: {other.path} is also named {matrix.name!r}; give one of them a 'name'")
        return other

    def check_devices(self) -> None:
        """Raise `UserError` if `--device` names a device that is neither installed nor declared by a matrix."""
        declared = {name for matrix in self.matrices.values() for name in matrix.file.devices}
        valid_names = loader.known_devices() | declared
        for name in selected_devices(self._config):
            if name not in valid_names:
                raise UserError(f"--device: {unknown('device', name, valid_names)}")

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> MatrixFile | None:
        if not self.wants(file_path):
            return None
        if file_path.is_relative_to(self._config.rootpath):
            return MatrixFile.from_parent(parent, path=file_path)
        # pytest would give every file outside its root the same empty id.
        name = loader.name_below(file_path, self._folders) or file_path.stem
        return MatrixFile.from_parent(parent, path=file_path, nodeid=name + file_path.suffix)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if devices := selected_devices(self._config):
            kept: list[pytest.Item] = []
            dropped: list[pytest.Item] = []
            for item in items:
                (dropped if isinstance(item, CaseItem) and item.case.device not in devices else kept).append(item)
            items[:] = kept
            self._config.hook.pytest_deselected(items=dropped)
