"""`--matrix-require`: what a run must have done for its pass to mean something."""

from __future__ import annotations

from collections.abc import Sequence

from harness.results.reading import has_verdict
from harness.results.record import Results


def unmet(results: Results, devices: Sequence[str]) -> list[str]:
    """What the run lacks. `devices` are those that `--device` names."""
    problems = []
    for name in devices:
        found = [environment.devices[name] for environment in results.environments if name in environment.devices]
        if not found:
            problems.append(f"--matrix-require: no matrix has a case for {name}")
        elif all(device.state != "present" for device in found):
            problems.append(f"--matrix-require: {name} is {found[0].state}: {found[0].reason}")
    if not any(map(has_verdict, results.cases)):
        problems.append("--matrix-require: no case ran")
    return problems
