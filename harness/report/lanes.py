"""Keeps one device's results apart where their hardware or versions differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness.results.reading import Setup, Setups
from harness.results.record import CaseResult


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
        for setup in sorted(groups, key=idle.__contains__):
            group = groups[setup]
            if setup in idle:
                shown = {case.name for lane in own for case in lane.cases}
                lanes.folded += [case for case in group if case.name in shown]
                group = [case for case in group if case.name not in shown]
            if group:
                _place(own, setup, group)
        if len(own) > 1:
            for lane in own:
                lane.name = _name(lane, [other for other in own if other is not lane])
        lanes.shown += own
    return lanes


def _all_skipped(cases: list[CaseResult]) -> bool:
    return all(case.status == "skipped" for case in cases)


def _place(lanes: list[Lane], setup: Setup, cases: list[CaseResult]) -> None:
    names = {case.name for case in cases}
    for lane in lanes:
        alike = (lane.setups[0].hardware, lane.setups[0].versions) == (setup.hardware, setup.versions)
        if alike and names.isdisjoint(case.name for case in lane.cases):
            lane.setups.append(setup)
            lane.cases += cases
            return
    lanes.append(Lane([setup], cases))


def _name(lane: Lane, others: list[Lane]) -> str:
    """The fewest facts, the most telling first, that tell a lane from the others."""
    own, rivals = _facts(lane), [_facts(other) for other in others]
    words = []
    for key in sorted(own, key=lambda key: key not in ("runner", "hardware", "vllm")):
        alike = [rival for rival in rivals if rival.get(key) == own[key]]
        if len(alike) < len(rivals):
            words.append(own[key])
            rivals = alike
    return " · ".join(filter(None, words)) or "unlabelled"


def _facts(lane: Lane) -> dict[str, str]:
    runners = dict.fromkeys(setup.runner for setup in lane.setups if setup.runner)
    versions = {name: f"{name} {version}" for name, version in lane.setups[0].versions}
    return {"runner": ", ".join(runners), "hardware": ", ".join(lane.setups[0].hardware), **versions}
