"""Runs `text` and `sampling` on a healthy engine with many seeds, and prints the alarms and the narrowest margins."""

import argparse
import contextlib
import io
import sys
import tempfile
from pathlib import Path

import yaml

from tests.running import Project


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="an interpreter that has vLLM")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seeds", type=int, default=10, help="how many; each builds one engine")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--settings", type=yaml.safe_load, default={}, help="as in a matrix, such as '{model: gpt2}'")
    args = parser.parse_args()
    seeds = {f"s{seed}": {"workload": {"seed": seed}} for seed in range(args.first, args.first + args.seeds)}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.matrix(**args.settings, axes={"device": args.device, "run": seeds, "workload": ["text", "sampling"]})
        with contextlib.redirect_stdout(io.StringIO()):
            cases = project.run(f"--matrix-python={args.python}").results.cases
    # A case that passed only when it was tried again has raised an alarm too.
    alarms = [(case, each) for case in cases for each in (*case.attempts, case) if each.cause]
    for case, each in alarms:
        print(f"{case.id}: {each.status}: {each.cause.message}")
    print(f"{len(alarms)} alarms in {len(cases)} runs")
    for name, (measured, limit) in narrowest(cases).items():
        print(f"  {name:<20}{measured:8.3f} of {limit:.3f}")
    return bool(alarms)


def narrowest(cases):
    """For each bound, the measure that came closest to its limit, with that limit."""
    pairs = {}
    for case in cases:
        for name, measured in case.judgement.measured.items() if case.judgement else ():
            pairs.setdefault(name, []).append((measured, case.judgement.tolerances[name]))
        for name, fit in case.evidence.get("draws", {}).items():
            pairs.setdefault(name, []).append((fit["distance"], fit["limit"]))
    return {name: max(each, key=lambda pair: pair[0] / pair[1]) for name, each in pairs.items()}


if __name__ == "__main__":
    sys.exit(main())
