"""Keeps one device's results apart where their hardware or versions differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from harness.results.reading import Setup, Setups
from harness.results.record import CaseResult

_LACKING = {"runner": "unlabelled", "hardware": "no device"}


@dataclass
class Lane:
    """A column's worth of one device's results: one setup, or alike setups that split the cases between them."""

    setups: list[Setup]
    cases: list[CaseResult]
    name: str = ""
    """What sets it apart from the device's other lanes. Empty if there are none."""


@dataclass
class Lanes:
    shown: list[Lane] = field(default_factory=list)
    folded: list[CaseResult] = field(default_factory=list)
    """Skips from machines without the device, of cases that are shown from another machine."""


def split(cases: Iterable[CaseResult], setup_of: Setups) -> Lanes:
    devices: dict[str, dict[Setup, list[CaseResult]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        devices[case.device][setup_of(case)].append(case)
    lanes = Lanes()
    for groups in devices.values():
        idle = {setup for setup, group in groups.items() if not setup.hardware and _all_skipped(group)}
        own: list[Lane] = []
        for setup in sorted(groups, key=lambda setup: (setup in idle, not setup.versions)):
            group = groups[setup]
            if setup in idle:
                shown = {case.name for lane in own for case in lane.cases}
                lanes.folded += [case for case in group if case.name in shown]
                group = [case for case in group if case.name not in shown]
            if group:
                _place(own, setup, group)
        if len(own) > 1:
            _name(own)
        lanes.shown += own
    return lanes


def _all_skipped(cases: list[CaseResult]) -> bool:
    return all(case.status == "skipped" for case in cases)


def _place(lanes: list[Lane], setup: Setup, cases: list[CaseResult]) -> None:
    names = {case.name for case in cases}
    for lane in lanes:
        if _alike(lane, setup) and names.isdisjoint(case.name for case in lane.cases):
            lane.setups.append(setup)
            lane.cases += cases
            return
    lanes.append(Lane([setup], cases))


def _alike(lane: Lane, setup: Setup) -> bool:
    if not setup.versions:  # Its cases have not run yet, so all that is known of them is their runner.
        return any(other.runner == setup.runner for other in lane.setups)
    return (lane.setups[0].hardware, lane.setups[0].versions) == (setup.hardware, setup.versions)


def _name(lanes: list[Lane]) -> None:
    """Give each of one device's lanes a name of its own."""
    described = [facts(lane.setups) for lane in lanes]
    for lane, own in zip(lanes, described, strict=True):
        lane.name = _telling_name(own, [other for other in described if other is not own])


def _telling_name(own: dict[str, str], rivals: list[dict[str, str]]) -> str:
    """The runner's label, if it has one, and whatever else it takes."""
    keys = dict.fromkeys(["runner"] if "runner" in own else []) | dict.fromkeys(telling_keys(own, rivals))
    return " · ".join(own.get(key) or _LACKING.get(key, f"no {key}") for key in keys)


def telling_keys(own: dict[str, str], rivals: list[dict[str, str]]) -> list[str]:
    """The fewest of the `facts` that tell one setup from the others: the most telling first, and what it lacks last."""
    known = dict.fromkeys(key for one in (own, *rivals) for key in one)
    keys = []
    for key in sorted(known, key=lambda key: (key not in own, key not in ("runner", "hardware", "vllm"))):
        alike = [rival for rival in rivals if rival.get(key) == own.get(key)]
        if len(alike) < len(rivals):
            keys.append(key)
            rivals = alike
    return keys


def facts(setups: Sequence[Setup]) -> dict[str, str]:
    """What is known of some alike setups, each fact in words that stand alone."""
    runners = dict.fromkeys(setup.runner for setup in setups if setup.runner)
    versions = {name: f"{name} {version}" for name, version in setups[0].versions}
    known = {"runner": ", ".join(runners), "hardware": ", ".join(setups[0].hardware), **versions}
    return {key: text for key, text in known.items() if text}
