"""Describes the environment that each runner measured, and how it differs from the baseline's.

A runner is one CI machine. Its environment is its hardware and software, and a fact is one row of that, such as the
driver's version. The baseline is the earlier results that these are compared with.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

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
    """The baseline's value of each fact that differs. Empty text where it had none."""

    def differences(self) -> list[str]:
        return differences(self.facts | self.was, self.facts)


def differences(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """Return the differences between two sets of `facts`, such as `vllm 0.32.0 → 0.35.0`.

    The host's name is ignored, because CI gives many jobs a new host each night.
    """
    changed = (key for key in new | old if old.get(key) != new.get(key) and key != "host")
    return [f"{key} {old.get(key) or 'none'} → {new.get(key) or 'none'}" for key in changed]


def describe_runners(results: Results, baseline: Results | None) -> list[RunnerEnvironment]:
    found = []
    for environment in results.environments:
        now = facts(environment)
        was = {}
        if before := _counterpart(environment, baseline.environments if baseline else []):
            was = {key: before.get(key, "") for key in now | before if before.get(key) != now.get(key)}
        absent = [name for name, device in environment.devices.items() if device.state == "absent"]
        name = environment.runner or environment.host or "unknown"
        found.append(RunnerEnvironment(environment.id, name, now | {key: now.get(key, "") for key in was}, absent, was))
    return found


def facts(environment: Environment) -> dict[str, str]:
    """Return what was measured, as a name and a text for each row of a table."""
    rows: dict[str, str | None] = {}
    for name, device in environment.devices.items():
        if device.state != "absent":
            cards = ", ".join(f"{n} x {card}" if n > 1 else card for card, n in Counter(device.units).items())
            rows[name] = f"broken: {device.reason}" if device.state == "broken" else cards or "present"
            rows[f"{name} memory"] = f"{device.total_bytes / 2**30:.1f} GiB" if device.total_bytes else None
            rows |= {f"{name} {key}": getattr(device, key) for key in ("capability", "driver", "toolkit")}
    # A vendor's package may have its device's name.
    rows |= {f"{name} package" if name in rows else name: version for name, version in environment.packages.items()}
    rows |= {"python": environment.python, "all packages": environment.packages_digest}
    rows |= {"system": environment.system, "host": environment.host}
    rows |= {f"${name}": value for name, value in environment.variables.items()}  # Environment variables.
    return {key: value for key, value in rows.items() if value}


def _counterpart(environment: Environment, earlier: list[Environment]) -> dict[str, str] | None:
    """Return the facts of the same runner in the baseline. If it has several environments, take the most similar."""
    same = [other for other in earlier if other.runner == environment.runner] or (earlier if len(earlier) == 1 else [])
    current = facts(environment).items()
    return max(map(facts, same), key=lambda other: len(current & other.items()), default=None)
