"""Splits one device's results into groups where their hardware or software versions differ.

Results from two kinds of card, or from two releases of vLLM, must not share a column. Each group gets its own column,
under a name that says what is different about it.

A case is one test of a matrix. A setup is the runner (CI machine), hardware and software versions that a case ran on.
The columns are those of a report's tables.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from harness.results.reading import Setup, Setups
from harness.results.record import CaseResult

_IF_MISSING = {"runner": "unlabelled", "hardware": "no device"}
"""What a group's name says in place of a fact that its setup lacks."""


@dataclass
class SetupGroup:
    """One device's results that share a column. They are from one setup, or from equal setups that split the cases."""

    setups: list[Setup]
    cases: list[CaseResult]
    name: str = ""
    """What sets it apart from the device's other groups. Empty if there are none."""


@dataclass
class SetupGroups:
    """All the results of a report, sorted into groups."""

    shown: list[SetupGroup] = field(default_factory=list)
    hidden_skips: list[CaseResult] = field(default_factory=list)
    """Cases that a machine skipped for lack of the device. The report shows another machine's result instead."""


def split(cases: Iterable[CaseResult], setup_of: Setups) -> SetupGroups:
    """Sort the cases into groups, device by device."""
    devices: dict[str, dict[Setup, list[CaseResult]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        devices[case.device][setup_of(case)].append(case)
    groups = SetupGroups()
    for by_setup in devices.values():
        without_device = {
            setup for setup, setup_cases in by_setup.items() if not setup.hardware and _all_skipped(setup_cases)
        }
        device_groups: list[SetupGroup] = []
        for setup in sorted(by_setup, key=lambda setup: (setup in without_device, not setup.versions)):
            setup_cases = by_setup[setup]
            if setup in without_device:
                shown = {case.name for group in device_groups for case in group.cases}
                groups.hidden_skips += [case for case in setup_cases if case.name in shown]
                setup_cases = [case for case in setup_cases if case.name not in shown]
            if setup_cases:
                _place(device_groups, setup, setup_cases)
        if len(device_groups) > 1:
            _name(device_groups)
        groups.shown += device_groups
    return groups


def _all_skipped(cases: list[CaseResult]) -> bool:
    return all(case.status == "skipped" for case in cases)


def _place(groups: list[SetupGroup], setup: Setup, cases: list[CaseResult]) -> None:
    """Add the cases to a group of equal setups that has none of them yet, or else start a new group."""
    names = {case.name for case in cases}
    for group in groups:
        if _alike(group, setup) and names.isdisjoint(case.name for case in group.cases):
            group.setups.append(setup)
            group.cases += cases
            return
    groups.append(SetupGroup([setup], cases))


def _alike(group: SetupGroup, setup: Setup) -> bool:
    if not setup.versions:  # These cases have not run yet, so only their runner is known.
        return any(other.runner == setup.runner for other in group.setups)
    return (group.setups[0].hardware, group.setups[0].versions) == (setup.hardware, setup.versions)


def _name(groups: list[SetupGroup]) -> None:
    """Give each of one device's groups a name of its own."""
    described = [setup_facts(group.setups) for group in groups]
    for group, facts in zip(groups, described, strict=True):
        group.name = _distinguishing_name(facts, [other for other in described if other is not facts])


def _distinguishing_name(facts: dict[str, str], others: list[dict[str, str]]) -> str:
    """Return the runner's label, if there is one, and as many other facts as it takes to differ from the others."""
    keys = dict.fromkeys(["runner"] if "runner" in facts else []) | dict.fromkeys(distinguishing_keys(facts, others))
    return " · ".join(facts.get(key) or _IF_MISSING.get(key, f"no {key}") for key in keys)


def distinguishing_keys(facts: dict[str, str], others: list[dict[str, str]]) -> list[str]:
    """Return the keys of the `setup_facts` that are needed to tell one setup from the others.

    The runner, the hardware and vLLM's version are tried first. Facts that this setup lacks are tried last.
    """
    all_keys = dict.fromkeys(key for one in (facts, *others) for key in one)
    keys = []
    for key in sorted(all_keys, key=lambda key: (key not in facts, key not in ("runner", "hardware", "vllm"))):
        alike = [other for other in others if other.get(key) == facts.get(key)]
        if len(alike) < len(others):
            keys.append(key)
            others = alike
    return keys


def setup_facts(setups: Sequence[Setup]) -> dict[str, str]:
    """Describe some equal setups. Each value, such as `vllm 0.35.0`, can be shown without its key."""
    runners = dict.fromkeys(setup.runner for setup in setups if setup.runner)
    versions = {name: f"{name} {version}" for name, version in setups[0].versions}
    facts = {"runner": ", ".join(runners), "hardware": ", ".join(setups[0].hardware), **versions}
    return {key: text for key, text in facts.items() if text}
