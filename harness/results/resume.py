"""What a resumed run keeps of the one that was interrupted."""

from __future__ import annotations

from harness.errors import UserError
from harness.results.reading import has_verdict
from harness.results.record import CaseResult, Environment, Results


def check(earlier: Results, environment: Environment) -> None:
    """Refuse to mix verdicts from different software or hardware. The host's name may change, as a container's does."""
    if earlier.parts is not None:
        raise UserError("--matrix-resume: that folder has merged results, not one run's")
    differences = [_differences(known, environment) for known in earlier.environments]
    if differences and all(differences) and any(map(has_verdict, earlier.cases)):
        closest = min(differences, key=len)
        raise UserError(f"--matrix-resume: the environment differs from the interrupted run's: {'; '.join(closest)}")


def _differences(old: Environment, new: Environment) -> list[str]:
    # Only one of the two runs has looked at these devices, and so at their variables.
    in_one = [(old.devices | new.devices)[name] for name in old.devices.keys() ^ new.devices.keys()]
    unseen = tuple(start for device in in_one for start in device.tuning_env)

    def facts(environment: Environment) -> dict[str, object]:
        comparable = (name for name in environment.variables if "VISIBLE" not in name and not name.startswith(unseen))
        variables = {name: environment.variables[name] for name in comparable}
        devices = {
            name: " ".join(filter(None, [*sorted(set(device.units)), device.driver, device.toolkit])) or device.state
            for name, device in environment.devices.items()
            # A device that was broken may since have been mended, and that is a reason to resume.
            if name in old.devices.keys() & new.devices.keys() and old.devices[name].state != "broken"
        }
        return {"Python": environment.python, **environment.packages, **devices, **variables}

    before, now = facts(old), facts(new)
    names = [name for name in {**before, **now} if before.get(name) != now.get(name)]
    found = [f"{name} was {before.get(name, 'absent')} and is {now.get(name, 'absent')}" for name in names]
    return found or (["other packages have changed"] if old.packages_digest != new.packages_digest else [])


def carry_over(earlier: Results, results: Results) -> dict[str, CaseResult]:
    """Put the earlier run's cases into `results`. Returns the selected ones that need not run again.

    Those have a verdict and unchanged settings. Cases that are not selected this time stay as they were.
    """
    old = {case.name: case for case in earlier.cases}
    kept = {
        case.name: old[case.name]
        for case in results.cases
        if case.name in old and has_verdict(old[case.name]) and old[case.name].definition == case.definition
    }
    selected = {case.name for case in results.cases}
    deselected = {f"{name}::{case_id}" for name, info in results.matrices.items() for case_id in info.deselected}
    others = [
        case
        for case in earlier.cases
        if case.name not in selected and (case.name in deselected or case.matrix not in results.matrices)
    ]
    results.cases = [kept.get(case.name, case) for case in results.cases] + others
    for name, info in results.matrices.items():
        info.deselected = [case_id for case_id in info.deselected if f"{name}::{case_id}" not in old]
    results.matrices = {**earlier.matrices, **results.matrices}
    results.run, results.started, results.environments = earlier.run, earlier.started, list(earlier.environments)
    return kept
