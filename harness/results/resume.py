"""Decides whether `--matrix-resume` may continue a stored run, and which of its results are kept.

A resumed run reports stored verdicts as current. That is right only for a run that was interrupted recently, on
the same software and hardware. Otherwise the option starts a new run, so a CI job can always pass it.

A case is one test of a matrix. It has a verdict if it was really tested. An `Environment` describes one machine and its
Python packages. `NIGHT` is the time within which runs are reported together.
"""

from __future__ import annotations

from datetime import timedelta

from harness.results.merge import NIGHT, except_for
from harness.results.reading import has_verdict
from harness.results.record import CaseResult, Environment, Results


def why_not_resumable(stored: Results, new: Results, environment: Environment) -> str | None:
    """The reason why the run `new` must not continue `stored`, or None if it may."""
    # A case that is `left_out` was omitted on purpose, by sampling or by the time budget.
    interrupted = {case.name for case in stored.cases if case.status == "not_run" and not case.left_out}
    if not interrupted:
        return "the stored run has finished"
    if interrupted.isdisjoint(case.name for case in new.cases):
        return "none of the selected cases was interrupted in the stored run"
    if new.started - stored.last_activity >= NIGHT:
        return f"the stored run stopped more than {NIGHT // timedelta(hours=1)} hours ago"
    return environment_change(stored, environment)


def environment_change(stored: Results, environment: Environment) -> str | None:
    """How `environment` differs from the closest environment of the stored run, or None if it is the same as one.

    The host's name is not compared, because each container has another.
    """
    differences = [_differences(earlier, environment) for earlier in stored.environments]
    if not differences or not all(differences) or not any(map(has_verdict, stored.cases)):
        return None
    closest = min(differences, key=len)
    return f"the environment differs from the stored run's: {'; '.join(closest)}"


def carry_over(stored: Results, results: Results) -> dict[str, CaseResult]:
    """Make `results` the continuation of `stored`. Returns, by name, the selected cases that need not run again.

    Those are the cases that have a verdict and unchanged settings. Cases that are not selected this time stay in the
    results as they were, unless their matrix has dropped them.
    """
    # A case's `definition` is a digest of its settings.
    old = {case.name: case for case in stored.cases}
    kept = {
        case.name: old[case.name]
        for case in results.cases
        if case.name in old and has_verdict(old[case.name]) and old[case.name].definition == case.definition
    }
    selected = {case.name for case in results.cases}
    deselected = {f"{name}::{case_id}" for name, info in results.matrices.items() for case_id in info.deselected}
    not_selected = [
        case
        for case in stored.cases
        if case.name not in selected and (case.name in deselected or case.matrix not in results.matrices)
    ]
    results.cases = [kept.get(case.name, case) for case in results.cases] + not_selected
    tested = {(case.name, results.runner) for case in not_selected if has_verdict(case)}
    results.earlier_verdicts = except_for(results.earlier_verdicts, tested)
    for name, info in results.matrices.items():
        info.deselected = [case_id for case_id in info.deselected if f"{name}::{case_id}" not in old]
    results.matrices = {**stored.matrices, **results.matrices}
    results.run, results.started, results.environments = stored.run, stored.started, list(stored.environments)
    return kept


def _differences(old: Environment, new: Environment) -> list[str]:
    before, now = _comparable_facts(old, old, new), _comparable_facts(new, old, new)
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    if changed:
        return [f"{name} was {before.get(name, 'absent')} and is {now.get(name, 'absent')}" for name in changed]
    if old.packages_digest != new.packages_digest:
        return ["other packages have changed"]
    paths = old.source_digests.keys() & new.source_digests.keys()
    if not paths or any(old.source_digests[path] != new.source_digests[path] for path in paths):
        return ["the files of vLLM or of a plugin have changed"]
    return []


def _comparable_facts(environment: Environment, old: Environment, new: Environment) -> dict[str, str]:
    """Those facts of `environment`, which is `old` or `new`, that both of them have measured."""
    # A run records a device only if it has selected a case for it. The same goes for the device's environment
    # variables, whose name prefixes are in `tuning_env`.
    in_one_run = [(old.devices | new.devices)[name] for name in old.devices.keys() ^ new.devices.keys()]
    unknown_prefixes = tuple(prefix for device in in_one_run for prefix in device.tuning_env)
    # A variable such as CUDA_VISIBLE_DEVICES only chooses among the cards, whose product names are compared below.
    variables = {
        name: value
        for name, value in environment.variables.items()
        if "VISIBLE" not in name and not name.startswith(unknown_prefixes)
    }
    devices = {
        name: " ".join(filter(None, [*sorted(set(device.units)), device.driver, device.toolkit])) or device.state
        for name, device in environment.devices.items()
        # A device that was broken gave no verdicts, so repairing it changes none.
        if name in old.devices.keys() & new.devices.keys() and old.devices[name].state != "broken"
    }
    return {"Python": environment.python, **environment.packages, **devices, **variables}
