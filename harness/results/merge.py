"""Groups runs into nights, and merges the runs of one night into one `Results`.

A night is a group of runs that are reported together. A runner is one CI machine. A case is one test of a matrix. It
has a verdict if it was really tested. An `Environment` describes one machine and its Python packages.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone
from importlib.metadata import version

from harness.results.reading import Setup, Setups, has_verdict, parts_of
from harness.results.record import CaseResult, EarlierVerdicts, Environment, MatrixInfo, Part, Results

NIGHT = timedelta(hours=12)
"""Runs that start within this time of a night's first run belong to that night."""


def nights(runs: Iterable[Results]) -> list[list[Results]]:
    """Group runs into nights, oldest first.

    A new night begins `NIGHT` after the first run of the last one. It also begins when a run repeats a case with the
    same runner, hardware and versions, unless neither result has a verdict.
    """
    grouped: list[list[Results]] = []
    seen: dict[tuple[str, Setup], bool] = {}
    for run in sorted(runs, key=lambda run: run.started):
        setup = Setups(run)
        verdicts = {(case.name, setup(case)): has_verdict(case) for case in run.cases}
        repeats = any(key in seen and (verdict or seen[key]) for key, verdict in verdicts.items())
        if not grouped or repeats or run.started - grouped[-1][0].started >= NIGHT:
            grouped.append([])
            seen = {}
        grouped[-1].append(run)
        seen |= verdicts
    return grouped


def merge(runs: Sequence[Results], expected_runners: Iterable[str] = ()) -> Results:
    """Join runs into the results of one night, with every case of every run.

    Each of `expected_runners` that has no run among them is recorded as missing. The same runs always get the same id.
    """
    parts = [part for run in runs for part in parts_of(run)]
    reported = {part.runner for part in parts}
    expected = dict.fromkeys([*expected_runners, *(runner for run in runs for runner in run.missing_runners)])
    ends = [run.finished for run in runs if run.finished]
    merged = Results(
        format=1,  # The version of the file format.
        run=merged_id(parts),
        harness=version("vllm-matrix"),
        started=min((run.started for run in runs), default=datetime.now(timezone.utc)),
        finished=max(ends, default=None) if len(ends) == len(runs) else None,
        parts=parts,
        missing_runners=[runner for runner in expected if runner not in reported],
        cases=[],
    )
    for run in runs:
        merged.problems += [f"{run.runner}: {problem}" if run.runner else problem for problem in run.problems]
        merged.cases += _adopt_cases(run, merged.environments)
        for name, info in run.matrices.items():
            merged.matrices[name] = _joined_matrix_info(merged.matrices.get(name, info), info)
    merged.earlier_verdicts = _joined_earlier_verdicts(runs)
    selected = {case.name for case in merged.cases}
    for name, info in merged.matrices.items():
        info.deselected = [case for case in info.deselected if f"{name}::{case}" not in selected]
    return merged


def merged_id(parts: Iterable[Part]) -> str:
    """The id of the results in which these runs are merged."""
    return hashlib.sha256(" ".join(sorted(part.run for part in parts)).encode()).hexdigest()[:16]


def adopt_environment(environment: Environment, environments: list[Environment]) -> str:
    """Add an environment to a list unless it is there already. Returns its id in that list.

    It gets a numbered id if the list has a different environment with the same id.
    """
    by_id = {other.id: other for other in environments}
    adopted, number = environment, 1
    while by_id.get(adopted.id, adopted) != adopted:
        number += 1
        adopted = environment.model_copy(update={"id": f"{environment.id}-{number}"})
    if adopted.id not in by_id:
        environments.append(adopted)
    return adopted.id


def _adopt_cases(run: Results, environments: list[Environment]) -> list[CaseResult]:
    """Add the run's environments to a list, and return its cases, each with the id of one of them.

    In merged results only the environment says which runner a case came from. So a case that never started gets the
    environment that has its device, or else the run's first.
    """
    run_environments = run.environments or [Environment(id=run.run, host="", system="", python="")]
    ids: dict[str | None, str] = {
        one.id: adopt_environment(one.model_copy(update={"runner": one.runner or run.runner}), environments)
        for one in run_environments
    }
    by_device = {
        name: ids[one.id]
        for one in run_environments
        for name, device in one.devices.items()
        if device.state != "absent"
    }
    cases = []
    for case in run.cases:
        environment_id = ids.get(case.environment) or by_device.get(case.device) or ids[run_environments[0].id]
        cases.append(
            case if environment_id == case.environment else case.model_copy(update={"environment": environment_id})
        )
    return cases


def _joined_earlier_verdicts(runs: Sequence[Results]) -> list[EarlierVerdicts]:
    """The verdicts that the runs carry, except where another of them has tested the case, or a later one carries it."""
    if not any(run.earlier_verdicts for run in runs):
        return []
    runs = sorted(runs, key=lambda run: run.started, reverse=True)
    tested = [_tested_cells(run) for run in runs]
    joined: list[EarlierVerdicts] = []
    for number, run in enumerate(runs):
        carried = {(case.name, group.runner) for group in joined for case in group.cases}
        joined += except_for(run.earlier_verdicts, carried.union(*tested[:number], *tested[number + 1 :]))
    return joined


def _tested_cells(run: Results) -> set[tuple[str, str | None]]:
    setup_of = Setups(run)
    return {(case.name, setup_of(case).runner) for case in run.cases if has_verdict(case)}


def except_for(groups: Iterable[EarlierVerdicts], cells: set[tuple[str, str | None]]) -> list[EarlierVerdicts]:
    """These verdicts, without those of `cells`. A cell is a case's name and a runner."""
    return [
        group.model_copy(update={"cases": cases})
        for group in groups
        if (cases := [case for case in group.cases if (case.name, group.runner) not in cells])
    ]


def _joined_matrix_info(first: MatrixInfo, second: MatrixInfo) -> MatrixInfo:
    axes = {axis: _union(first.axes.get(axis, []), second.axes.get(axis, [])) for axis in first.axes | second.axes}
    coverage = "; ".join(_union(*(info.coverage.split("; ") for info in (first, second) if info.coverage))) or None
    deselected = _union(first.deselected, second.deselected)
    return second.model_copy(update={"axes": axes, "deselected": deselected, "coverage": coverage})


def _union(*lists: list[str]) -> list[str]:
    return list(dict.fromkeys(item for items in lists for item in items))
