"""The hooks that a `conftest.py` or a plugin can implement. docs/reference/api.md has examples.

They are called in the process that runs the case, which under xdist is a worker. Each call may take `timeouts.hook`
seconds, and less if the run's time budget is nearly spent. A hook that raises or exceeds `timeouts.hook` makes its case
`blocked`, but a case that has failed already keeps its failure.

A case is one test: one combination of a matrix's values. `blocked` means that it could not be tested. `units` are the
cards or chips that are leased to the case, so that no other case uses them. A contract call runs a vLLM plugin's code
in place of an engine. The memory gate checks that device memory is free before an engine, and is released after it.
`attach` adds facts or files to the case's result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from harness.api import Attachments, Case, CaseResult, Unit


def pytest_matrix_case_settings(case: Case) -> Mapping[str, Any] | None:
    """Return settings that override those from the matrix, written as in a matrix file.

    They do not override a model, engine argument, environment variable or workload (set of requests) from the case's
    axes, since the case's id names those.
    """


@pytest.hookspec(firstresult=True)
def pytest_matrix_case_skip(case: Case) -> str | None:
    """Return a reason to skip the case, or None to run it."""


def pytest_matrix_case_setup(case: Case, units: Sequence[Unit], attach: Attachments) -> None:
    """Prepare the leased units. It is called before each engine or contract call, and before the memory gate.

    This hook could prepare the units differently for each case, so cases share no engines if it is implemented.
    """


def pytest_matrix_case_teardown(case: Case, units: Sequence[Unit], attach: Attachments) -> None:
    """Collect logs or reset the units. It is called after each engine or contract call, however that ended.

    The engine's processes are gone and the memory gate has looked for a leak. The units are still leased.
    """


def pytest_matrix_case_result(case: Case, result: CaseResult, attach: Attachments) -> None:
    """Attach facts or files to the finished result. `result` is a copy, so changing it has no effect."""
