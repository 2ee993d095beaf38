"""Shows how a vendor uses the hooks of vllm-matrix to run its own code before and after each case."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from harness import Attachments, Case, CaseResult, Unit
from simchip import driver, smi


def pytest_matrix_case_settings(case: Case) -> dict[str, object] | None:
    """Simchip's ranks compute on the host's cores, so divide the cores between them."""
    if case.device == "simchip" and "tensor_parallel_size" in case.axes:
        return {"env": {"OMP_NUM_THREADS": max(1, (os.cpu_count() or 1) // len(driver.UNITS))}}
    return None


def pytest_matrix_case_skip(case: Case) -> str | None:
    if case.device == "simchip" and "tensor_parallel_size" in case.axes and (os.cpu_count() or 1) < 2:
        return "two ranks need two cores"
    return None


def pytest_matrix_case_teardown(case: Case, units: Sequence[Unit], attach: Attachments) -> None:
    """Attach the driver's report on each unit. Then reset the unit, so that a leak takes no memory from later cases."""
    if case.device == "simchip":
        for unit in units:
            attach.text(f"unit {unit.id}", json.dumps(smi.describe(unit.id), indent=2))
            driver.reset(unit.id)


def pytest_matrix_case_result(case: Case, result: CaseResult, attach: Attachments) -> None:
    if case.device == "simchip" and result.started:
        attach.fact("host_cores", os.cpu_count())
