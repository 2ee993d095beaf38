"""Says whether a project's hooks and marks allow a case to begin before the previous one has ended.

A case is one test: one combination of a matrix's values. `harness.run.pipeline` makes two cases overlap.
"""

from __future__ import annotations

from harness.plugin.collection import CaseItem

_AROUND_AN_ENGINE = ("pytest_matrix_case_setup", "pytest_matrix_case_teardown")
_AROUND_A_TEST = ("pytest_runtest_protocol", "pytest_runtest_setup", "pytest_runtest_call", "pytest_runtest_teardown")
_MARKS_THAT_CAN_SKIP = ("skip", "skipif", "xfail")


def may_overlap(item: CaseItem) -> bool:
    """False if a user's code could skip the case, limit its time, or expect idle cards before and after it."""
    hooks = item.config.hook
    # These hooks may reset a card, and must run in pytest's own thread.
    if any(getattr(hooks, name).get_hookimpls() for name in _AROUND_AN_ENGINE):
        return False
    implementers = (each.plugin_name for name in _AROUND_A_TEST for each in getattr(hooks, name).get_hookimpls())
    if any(name.endswith("conftest.py") for name in implementers):
        return False
    # Only the `timeout` mark is checked here. `plugin.executor` turns overlap off if every test has a time limit.
    return not any(item.get_closest_marker(name) for name in (*_MARKS_THAT_CAN_SKIP, "timeout"))
