"""Says whether pytest allows a case to begin before the previous one has ended. See `harness.run.pipeline`.

A case is one test: one combination of a matrix's values. A unit is one card or chip that a case can have to itself.
"""

from __future__ import annotations

from harness.plugin.collection import CaseItem

_AROUND_AN_ENGINE = ("pytest_matrix_case_setup", "pytest_matrix_case_teardown")
_AROUND_A_TEST = ("pytest_runtest_protocol", "pytest_runtest_setup", "pytest_runtest_call", "pytest_runtest_teardown")
_MAY_NOT_RUN = ("skip", "skipif", "xfail")


def may_overlap(item: CaseItem) -> bool:
    """False if a user's code could skip the case, limit its time, or expect the units to be idle around it."""
    hooks = item.config.hook
    # These hooks may reset a unit, and must run in pytest's own thread.
    if any(getattr(hooks, name).get_hookimpls() for name in _AROUND_AN_ENGINE):
        return False
    implementers = (each.plugin_name for name in _AROUND_A_TEST for each in getattr(hooks, name).get_hookimpls())
    if any(name.endswith("conftest.py") for name in implementers):
        return False
    # pytest-timeout's own settings are the same for every case. `Executor` learns of them from the running case.
    return not any(item.get_closest_marker(name) for name in (*_MAY_NOT_RUN, "timeout"))
