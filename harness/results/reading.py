"""Answers the questions about a stored case that `diff`, `accept` and the reports all ask, so that they agree.

A case is one test of a matrix. A runner is one CI machine. A fallback means that vLLM ran something other than what the
case asked for, and a value is `effective` if it really ran. `WORKING` has the statuses with right output: `supported`
and `fallback`. `outcome` is pytest's outcome.
"""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from harness.matrix.vocabulary import NO_VERDICT, WORKING, Status
from harness.results.record import CaseResult, Environment, Part, Results, Values

DisplayStatus = Status | Literal["unverified"]

PREVIOUS_DAY = timedelta(hours=20)
"""A run that is this much older belongs to the day before. It is less than 24 hours because schedules drift."""

# The parts of an error message that differ each time the same fault occurs: addresses, sizes, times and process ids.
# Short numbers are not matched, because they tell faults apart, as a signal's number does.
INCIDENTAL = re.compile(r"0x[0-9a-fA-F]+|\d+\.\d+|\d{4,}|/tmp/\S+")


class Setup(NamedTuple):
    """The runner, hardware and software versions that a case ran on."""

    runner: str | None
    hardware: tuple[str, ...]
    """The product names of its device's cards or chips. Empty where the device is absent."""
    versions: tuple[tuple[str, str], ...]
    """The name and version of each package, and of Python, the driver and the toolkit."""


class Setups:
    """Call an instance with a case of its results to get the `Setup` that the case ran on."""

    def __init__(self, results: Results) -> None:
        self._runner = results.runner
        self._environments = {environment.id: environment for environment in results.environments}
        self._cache: dict[tuple[str | None, str], Setup] = {}

    def __call__(self, case: CaseResult) -> Setup:
        key = case.environment, case.device
        if key not in self._cache:
            self._cache[key] = setup_on(self._environments.get(case.environment or ""), case.device, self._runner)
        return self._cache[key]


def setup_on(environment: Environment | None, device_name: str, runner: str | None) -> Setup:
    """The setup of a device's cases in an environment. `runner` applies unless the environment names one."""
    if environment is None:
        return Setup(runner, (), ())
    versions = {**dict(sorted(environment.packages.items())), "python": environment.python}
    hardware: tuple[str, ...] = ()
    if device := environment.devices.get(device_name):
        hardware = tuple(sorted(set(device.units)))
        versions |= {"driver": device.driver or "", "toolkit": device.toolkit or ""}
    return Setup(environment.runner or runner, hardware, tuple(item for item in versions.items() if item[1]))


def parts_of(results: Results) -> list[Part]:
    """Return the runs that were merged into these results. Unmerged results are one such run."""
    if results.parts is not None:
        return results.parts
    deselected = {name: matrix.deselected for name, matrix in results.matrices.items()}
    times = {"started": results.started, "finished": results.finished}
    return [Part.model_validate({"run": results.run, "runner": results.runner, "deselected": deselected, **times})]


def last_start(results: Results) -> datetime:
    """When the last of the runs in these results started."""
    return max((part.started for part in results.parts or ()), default=results.started)


def is_unverified(case: CaseResult) -> bool:
    """Whether the case gave right output, but something that it requested was not proven."""
    return case.status in WORKING and bool(case.unverified)


def display_status(case: CaseResult) -> DisplayStatus:
    """Return the status under which reports show and count the case.

    That is its stored status, except that a `supported` case with anything unproven is `unverified`.
    """
    return "unverified" if case.status == "supported" and case.unverified else case.status


def has_verdict(case: CaseResult) -> bool:
    """Whether the case was really tested, and not blocked, skipped or left unrun."""
    return case.status not in NO_VERDICT


def was_cut_off(case: CaseResult) -> bool:
    """Whether the time budget, or the end of its run, ended the case while it ran."""
    return case.status == "not_run" and case.cause is not None


def passed(case: CaseResult) -> bool:
    """Whether the case worked, or vLLM refused its settings as the matrix's `expect` rule says it should."""
    return case.status in WORKING or (case.status == "rejected" and case.outcome == "passed")


def is_red(case: CaseResult) -> bool:
    """Whether the case makes its run fail. A blocked case, which could not be tested, does too."""
    if case.outcome in ("failed", "error") or case.status == "blocked":
        return True
    return has_verdict(case) and not passed(case) and case.outcome != "xfailed"


def is_slower(case: CaseResult) -> bool:
    """Whether the case's run measured it twice to be slower than before."""
    return bool(case.speed and case.speed.slower_twice)


def changed_values(case: CaseResult) -> Values:
    """Return the effective value of each setting that one of the case's fallback lines names."""
    keys = (line.partition(":")[0] for line in case.fallbacks)
    return {key: case.effective[key] for key in keys if case.effective.get(key) is not None}
