"""Measures the judge on one engine: its false alarms over many seeds, or the smallest faults that it catches."""

import argparse
import contextlib
import io
import json
import os
import sys
import tempfile
from pathlib import Path

import yaml

from tests.planted.graded_faults import SIZES
from tests.plugin.packages import install_workloads
from tests.running import TESTS, Project

HOURS = {"generate": 36000, "score": 36000}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="an interpreter that has vLLM")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seeds", type=int, default=10, help="how many; each runs `text` and `sampling`")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--faults", action="store_true", help="run `text` under ever smaller faults; needs eager Llama")
    parser.add_argument("--settings", type=yaml.safe_load, default={}, help="as in a matrix, such as '{model: gpt2}'")
    args = parser.parse_args()
    if args.faults:
        runs = [["text", args.first, [name, size]] for name, sizes in SIZES.items() for size in sizes]
    else:
        seeds = range(args.first, args.first + args.seeds)
        runs = [[workload, seed, None] for seed in seeds for workload in ("text", "sampling")]
    case = run_case(args, runs)
    if "runs" not in case.evidence:
        sys.exit(f"{case.status}: {case.cause and case.cause.message}")
    verdicts = case.evidence["runs"]
    for (workload, seed, fault), verdict in zip(runs, verdicts, strict=True):
        print(f"{workload} {fault or seed}: {verdict['alarm'] or 'passed'}; {margins([verdict])}")
    alarms = sum(bool(verdict["alarm"]) for verdict in verdicts)
    print({name: case.effective.get(name) for name in ("dtype", "compilation_mode")}, verdicts[0]["weaker"] or "")
    print(f"{alarms} alarms in {len(runs)} runs; {margins(verdicts)}")
    return bool(alarms) and not args.faults


def run_case(args, runs):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        install_workloads(project, many="benchmarks.judge.workload:Many")
        project.env["PYTHONPATH"] += f"{os.pathsep}{TESTS.parent}"
        project.env["JUDGE_RUNS"] = json.dumps(runs)
        project.matrix(**args.settings, timeouts=HOURS, axes={"device": args.device, "workload": "many"})
        with contextlib.redirect_stdout(io.StringIO()):
            return project.run(f"--matrix-python={args.python}").results.cases[0]


def margins(verdicts):
    """For each bound, the measure that came closest to its limit."""
    pairs = {}
    for verdict in verdicts:
        for name, pair in verdict["measures"].items():
            pairs.setdefault(name, []).append(pair)
    nearest = {name: max(each, key=lambda pair: pair[0] / pair[1]) for name, each in pairs.items()}
    return ", ".join(f"{name} {value:.3g} of {limit:.3g}" for name, (value, limit) in nearest.items())


if __name__ == "__main__":
    sys.exit(main())
