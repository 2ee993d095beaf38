"""A vendor's conftest.py for test_hooks.py. A case's label on the axis `v` says what each hook does for it."""

import json
import os
import sys
from collections import Counter
from pathlib import Path

import pytest

from harness.devices.lease import lease

ROOT = Path(__file__).parent
setups = Counter()


class NotFree(Exception):
    pass


def is_leased(unit):
    def give_up():
        raise NotFree

    try:
        with lease([unit], 1, on_wait=give_up):
            return False
    except NotFree:
        return True


def note(hook, case, units):
    if case.device == "acme":
        with (ROOT / "calls").open("a") as file:
            print(json.dumps([case.axes["v"], hook, [[unit.id, is_leased(unit)] for unit in units]]), file=file)


def pytest_matrix_case_settings(case):
    if case.axes["v"] == "amended":
        engine = dict.fromkeys(["by_root", "by_folder", "by_axis"], "root")
        return {
            "engine": engine | {"seed": int(os.environ.get("VENDOR_SEED", 1))},
            "env": {"HOOK_TOKEN": "from-a-hook"},
        }
    return None


def pytest_matrix_case_skip(case):
    if case.device == "cuda" or case.axes["v"] == "skip_raises":
        raise RuntimeError("no answer")
    return "not on this board" if case.axes["v"] == "skipped" else None


def pytest_matrix_case_setup(case, units, attach):
    note("setup", case, units)
    label = case.axes["v"]
    setups[label] += 1
    if label == "setup_raises":
        raise OSError("the card does not answer")
    if label == "setup_exits":
        sys.exit(0)
    if label == "setup_skips" or (label == "skips_second_try" and setups[label] > 1):
        pytest.skip("the card is hot")


def pytest_matrix_case_teardown(case, units, attach):
    note("teardown", case, units)
    label = case.axes["v"]
    if label.endswith("teardown_raises"):
        raise RuntimeError("no reset")
    if label == "leaks":
        units = json.loads((ROOT / "acme.json").read_text())
        (ROOT / "acme.json").write_text(json.dumps([unit | {"used_bytes": 0} for unit in units]))
    if label == "amended":
        (ROOT / "driver.html").write_text(f"{os.environ['SOME_TOKEN']} and from-a-hook, at try {setups[label]}")
        attach.file(ROOT / "driver.html")


def pytest_matrix_case_result(case, result, attach):
    label = case.axes["v"]
    attach.fact("saw", result.status)
    attach.fact("worker", os.environ.get("PYTEST_XDIST_WORKER"))
    result.status, result.outcome = "supported", "passed"
    if label == "result_raises":
        attach.fact("no JSON", object())
    if label == "amended":
        secret = os.environ["SOME_TOKEN"]
        attach.fact("log", f"said {secret}")
        attach.fact("board", {"state": [secret], secret: 1, "api_key": "only-here"})
        attach.text(f"../../{secret}", "text")
