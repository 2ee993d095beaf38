"""The checks of `--matrix-require`.

To pytest a skip is no failure, so a CI job that has lost its device or its vLLM would pass without these checks.

A case is one test: one combination of a matrix's values. A case has a verdict if it was really tested, and not blocked
(impossible to test), skipped or left unrun.
"""

from __future__ import annotations

from collections.abc import Sequence

from harness.results.reading import has_verdict
from harness.results.record import CaseResult, Results


def unmet(results: Results, devices: Sequence[str]) -> list[str]:
    """A message for each requirement that the run did not meet.

    `devices` are those that `--device` names, and each is checked by itself. Without any, the whole run is checked.
    """
    problems = [_device_problem(results, name) for name in devices]
    if not any(map(has_verdict, results.cases)):
        problems.append("no case ran")
    elif not devices:
        problems.append(_verdict_problem(results.cases, ""))
    return [f"--matrix-require: {problem}" for problem in problems if problem]


def _device_problem(results: Results, name: str) -> str | None:
    found = [environment.devices[name] for environment in results.environments if name in environment.devices]
    if not found:
        return f"no matrix has a case for {name}"
    if all(device.state != "present" for device in found):
        return f"{name} is {found[0].state}: {found[0].reason}"
    return _verdict_problem([case for case in results.cases if case.device == name], f" on {name}")


def _verdict_problem(cases: Sequence[CaseResult], where: str) -> str | None:
    """A message if none of these cases has a verdict.

    If some of them build an engine (`stage: generate`), one of those must have a verdict. The others can pass without
    the device: they only resolve vLLM's configuration or call a function, as a `contract` case does.
    """
    # One CI shard may hold only cases that `--matrix-sample` leaves out, and that is no problem.
    in_sample = [case for case in cases if case.left_out != "sample"]
    engines = [case for case in in_sample if case.stage == "generate" and not case.contract]
    needed, noun = (engines, "engine case") if engines else (in_sample, "case")
    if not needed or any(map(has_verdict, needed)):
        return None
    first = needed[0]
    return f"no {noun} ran{where}; {first.name} is {first.status}: {first.reason}"
