"""Counts how often a planted slowdown of decoding by 1.5 times is a regression, and how often a healthy rerun is.

Each try is a cell of its own, with its own baseline and its own engines.
"""

import argparse
import contextlib
import io
import statistics
import sys
import tempfile
from pathlib import Path

from harness.results.diff import compare
from tests.engine.conftest import EAGER, PLANTED
from tests.running import Project


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="an interpreter that has vLLM for the CPU")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tries", type=int, default=10)
    parser.add_argument("--healthy-nights", type=int, default=3, help="each reruns every try")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.options = [f"--matrix-python={args.python}"]
        axes = EAGER | {"workload": "speed", "seed": list(range(args.tries))}
        project.matrix(model=args.model, env=PLANTED, axes=axes)

        def night(report, *options):
            with contextlib.redirect_stdout(io.StringIO()):
                return project.run(*options, report=report).results

        baseline = night("baseline")
        caught = {}
        for number, fault in enumerate([""] * args.healthy_nights + ["slow_decode"]):
            project.env["PLANTED_FAULT"] = fault
            results = night(f"night-{number}", "--matrix-baseline=baseline")
            caught[fault] = caught.get(fault, 0) + tell(fault or "healthy", baseline, results)
    return (caught.get("", 0), caught["slow_decode"]) != (0, args.tries)


def tell(name, baseline, results):
    changes = compare(baseline, results)
    regressions = sum(change.regression for change in changes)
    pairs = zip(baseline.cases, results.cases, strict=True)
    times = [old.speed.decode_tokens_per_s / new.speed.decode_tokens_per_s for old, new in pairs]
    again = sum(bool(case.attempts) for case in results.cases)
    print(f"{name}: {regressions} regressions in {len(times)} tries, {again} measured again; ", end="")
    print(f"decoding took {statistics.median(times):.2f} times as long, from {min(times):.2f} to {max(times):.2f}")
    for change in changes:
        print("   ", change.kind, change.regression, change.remark(), flush=True)
    return regressions


if __name__ == "__main__":
    sys.exit(main())
