"""Each runner's measured environment, beside the baseline's."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from harness.results.record import Environment, Results


@dataclass(frozen=True)
class Machine:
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
    """Between two sets of `facts`, such as `vllm 0.32.0 → 0.35.0`. Hosts come and go, so that is not one."""
    changed = (key for key in new | old if old.get(key) != new.get(key) and key != "host")
    return [f"{key} {old.get(key) or 'none'} → {new.get(key) or 'none'}" for key in changed]


def machines(results: Results, baseline: Results | None) -> list[Machine]:
    found = []
    for environment in results.environments:
        now = facts(environment)
        was = {}
        if before := _counterpart(environment, baseline.environments if baseline else []):
            was = {key: before.get(key, "") for key in now | before if before.get(key) != now.get(key)}
        absent = [name for name, device in environment.devices.items() if device.state == "absent"]
        name = environment.runner or environment.host or "unknown"
        found.append(Machine(environment.id, name, now | {key: now.get(key, "") for key in was}, absent, was))
    return found


def facts(environment: Environment) -> dict[str, str]:
    """What was measured, as rows to show."""
    rows: dict[str, str | None] = {}
    for name, device in environment.devices.items():
        if device.state != "absent":
            units = ", ".join(f"{n} x {unit}" if n > 1 else unit for unit, n in Counter(device.units).items())
            rows[name] = f"broken: {device.reason}" if device.state == "broken" else units or "present"
            rows[f"{name} memory"] = f"{device.total_bytes / 2**30:.1f} GiB" if device.total_bytes else None
            rows |= {f"{name} {key}": getattr(device, key) for key in ("capability", "driver", "toolkit")}
    # A vendor's package may have its device's name.
    rows |= {f"{name} package" if name in rows else name: version for name, version in environment.packages.items()}
    rows |= {"python": environment.python, "all packages": environment.packages_digest}
    rows |= {"system": environment.system, "host": environment.host}
    rows |= {f"${name}": value for name, value in environment.variables.items()}
    return {key: value for key, value in rows.items() if value}


def _counterpart(environment: Environment, earlier: list[Environment]) -> dict[str, str] | None:
    """The facts of the same runner in the baseline; among several, of the most alike."""
    same = [other for other in earlier if other.runner == environment.runner] or (earlier if len(earlier) == 1 else [])
    own = facts(environment).items()
    return max(map(facts, same), key=lambda other: len(own & other.items()), default=None)
