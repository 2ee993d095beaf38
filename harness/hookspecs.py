"""The hooks that a `conftest.py` or a plugin can implement. docs/reference/api.md has examples.

They are called in the process that runs the case, which under xdist is a worker. Each call may take `timeouts.hook`
seconds, and less if the run's time budget is nearly spent. A hook that raises or passes `timeouts.hook` makes its case
`blocked`, but a case that has failed already keeps its failure.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from harness.api import Attachments, Case, CaseResult, Unit


def pytest_matrix_case_settings(case: Case) -> Mapping[str, Any] | None:
    """Return settings that override the case's own, written as in a matrix file.

    They do not override a model, engine argument, variable or workload from the case's axes, since its id names those.
    """


@pytest.hookspec(firstresult=True)
def pytest_matrix_case_skip(case: Case) -> str | None:
    """Return a reason to skip the case, or None to run it."""


def pytest_matrix_case_setup(case: Case, units: Sequence[Unit], attach: Attachments) -> None:
    """Prepare the leased units. It is called before each engine or contract call, and before the memory gate.

    A setup could prepare the units differently for each case, so cases share no engines while one is implemented.
    """


def pytest_matrix_case_teardown(case: Case, units: Sequence[Unit], attach: Attachments) -> None:
    """Collect logs or reset the units. It is called after each engine or contract call, however that ended.

    The engine's processes are gone and the memory gate has looked for a leak. The units are still leased.
    """


def pytest_matrix_case_result(case: Case, result: CaseResult, attach: Attachments) -> None:
    """Attach facts or files to the finished result. `result` is a copy, so changing it has no effect."""
