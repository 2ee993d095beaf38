"""Measures how busy 8 simulated units are during a run of 200 cases.

The engine is the tests' stand-in, which only waits. So the host's cores are free, as they are on a real runner.
A unit is busy from the start of a build to its end. The run lasts from pytest's start to its exit.
"""

import argparse
import tempfile
import time
from pathlib import Path

from tests.plugin.test_pipeline import with_cases
from tests.running import Project, trace

UNITS = 8
SECONDS = {"sleep": 30, "configure_sleep": 3, "judge_sleep": 4}
"""The waits for the device's work, for the configuration and for the judge."""
# A hook around each test turns the pipeline off.
ONE_CASE_AT_A_TIME = "def pytest_runtest_setup(item): pass"


def share_busy(root, cases, conftest):
    project = Project(root)
    (root / "conftest.py").write_text(conftest)
    path = with_cases(project, {f"c{number}": SECONDS for number in range(cases)}, units=[0] * UNITS)
    start = time.monotonic()
    process = project.start("-m", "matrix", "-n", "auto")
    output = process.communicate()[0]
    seconds = time.monotonic() - start
    if process.returncode:
        raise RuntimeError(output)
    busy = sum(line["end"] - line["start"] for line in trace(path) if {"start", "end"} <= line.keys())
    return f"{seconds:.0f} s, and the units were busy for {busy / UNITS / seconds:.1%} of it"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--without-pipeline", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(share_busy(Path(folder), args.cases, ONE_CASE_AT_A_TIME if args.without_pipeline else ""))


if __name__ == "__main__":
    main()
