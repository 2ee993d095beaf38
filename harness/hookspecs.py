"""The hooks that a `conftest.py` or a plugin can implement. docs/reference/api.md has examples.

They are called in the process that runs the case, which under xdist is a worker. One that raises blocks its case,
unless that has failed already.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from harness.api import Attachments, Case, CaseResult, Unit


def pytest_matrix_case_settings(case: Case) -> Mapping[str, Any] | None:
    """Return settings, spelt as in a matrix file, to lay over the case's.

    The model, engine arguments, variables and workload that its axes give still win, so that its id stays true.
    """


@pytest.hookspec(firstresult=True)
def pytest_matrix_case_skip(case: Case) -> str | None:
    """Return a reason to skip the case."""


def pytest_matrix_case_setup(case: Case, units: Sequence[Unit], attach: Attachments) -> None:
    """Called before each engine or call of the case, with its units leased, before the wait for their memory.

    It may make the units differ between cases, so while one is implemented no two cases share an engine.
    """


def pytest_matrix_case_teardown(case: Case, units: Sequence[Unit], attach: Attachments) -> None:
    """Called after each, however it ended. Its processes are gone, a leak is known, and the units are still leased."""


def pytest_matrix_case_result(case: Case, result: CaseResult, attach: Attachments) -> None:
    """Called once, before the result is stored. `result` is a copy: no hook can change a verdict."""
