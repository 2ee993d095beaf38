"""`--matrix-require`: what a run must have done for its pass to mean something."""

from __future__ import annotations

from collections.abc import Sequence

from harness.results.reading import has_verdict
from harness.results.record import CaseResult, Results


def unmet(results: Results, devices: Sequence[str]) -> list[str]:
    """What the run lacks. `devices` are those that `--device` names; without any, the run counts as a whole."""
    problems = [_lack_of_device(results, name) for name in devices]
    if not any(map(has_verdict, results.cases)):
        problems.append("no case ran")
    elif not devices:
        problems.append(_lack_of_verdicts(results.cases, ""))
    return [f"--matrix-require: {problem}" for problem in problems if problem]


def _lack_of_device(results: Results, name: str) -> str | None:
    found = [environment.devices[name] for environment in results.environments if name in environment.devices]
    if not found:
        return f"no matrix has a case for {name}"
    if all(device.state != "present" for device in found):
        return f"{name} is {found[0].state}: {found[0].reason}"
    return _lack_of_verdicts([case for case in results.cases if case.device == name], f" on {name}")


def _lack_of_verdicts(cases: Sequence[CaseResult], where: str) -> str | None:
    """A case that shows less cannot stand in for those that would have shown more."""
    # A shard may hold only cases that the sample leaves out, and nobody asked for those.
    wanted = [case for case in cases if case.left_out != "sample"]
    engines = [case for case in wanted if case.stage == "generate" and not case.contract]
    needed, kind = (engines, "engine case") if engines else (wanted, "case")
    if not needed or any(map(has_verdict, needed)):
        return None
    first = needed[0]
    return f"no {kind} ran{where}; {first.name} is {first.status}: {first.reason}"
