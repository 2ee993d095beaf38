"""Describes the environment that each runner measured, and how it differs from that of the runner's last verdicts.

A runner is one CI machine. Its environment is its hardware and software, and a fact is one row of that, such as the
driver's version. A case is one test of a matrix, and a result is a verdict if the case was really tested. A `Pair` is
one of tonight's results with the history of the same case on the same runner.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from harness.results.cells import Result
from harness.results.environments import changed_facts, differences, facts
from harness.results.pairing import Pair
from harness.results.reading import has_verdict
from harness.results.record import Environment, Results


@dataclass(frozen=True)
class RunnerEnvironment:
    """One runner's hardware and software, ready to show."""

    id: str
    name: str
    facts: dict[str, str]
    absent: list[str]
    """The devices that were looked for and are not there."""
    was: dict[str, str]
    """The earlier value of each fact that differs. Empty text where it had none."""
    differences: list[str]
    """All that has changed, such as `vllm 0.32.0 → 0.35.0`."""


def describe_runners(night: Results, pairs: Iterable[Pair]) -> list[RunnerEnvironment]:
    compared: dict[str | None, list[tuple[Result, Result]]] = defaultdict(list)
    for pair in pairs:
        cell, new = pair.cell or pair.stands_in_for, pair.result
        old = cell and (cell.verdict or cell.latest)
        # A stand-in is another machine, and so nothing on it has changed. Only a name can show that it is one.
        if old and new and old.environment and (pair.cell or old.setup.runner == new.setup.runner):
            compared[new.case.environment].append((old, new))
    return [_described(environment, compared[environment.id]) for environment in night.environments]


def _described(environment: Environment, compared: list[tuple[Result, Result]]) -> RunnerEnvironment:
    """`compared` has the earlier and the new result of each case that ran in this environment."""
    was, changes = {}, []
    if before := _earlier_environment(compared):
        was = {key: old for key, (old, _) in changed_facts(before, environment).items()}
        changes = differences(before, environment, ((old.case, new.case) for old, new in compared))
    absent = [name for name, device in environment.devices.items() if device.state == "absent"]
    name = environment.runner or environment.host or "unknown"
    now = facts(environment)
    return RunnerEnvironment(environment.id, name, now | {key: now.get(key, "") for key in was}, absent, was, changes)


def _earlier_environment(compared: list[tuple[Result, Result]]) -> Environment | None:
    """The environment in which most of the earlier results ran. A rerun of a few cases does not stand for all."""
    # A machine without a name also skips the cases of other machines, so its tested cases are the better guide.
    tested = [old for old, new in compared if has_verdict(new.case)]
    environments = [old.environment for old in tested or (old for old, _ in compared) if old.environment]
    # Each night has its own copy of an environment, so they are counted by their content.
    copies = {id(environment): environment for environment in environments}
    contents = {copy: frozenset(facts(environment).items()) for copy, environment in copies.items()}
    counts = Counter(contents[id(environment)] for environment in environments)
    return max(environments, key=lambda environment: counts[contents[id(environment)]], default=None)
