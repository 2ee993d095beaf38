"""Lists the facts of an environment, and says which of them differ between two results.

An environment is one machine's hardware and software. A fact is one row of that, such as the driver's version. A case
is one test of a matrix. A difference is a text such as `vllm 0.32.0 → 0.35.0`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from harness.results.cells import Result
from harness.results.record import CaseResult, Environment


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


def changed_facts(old: Environment, new: Environment) -> dict[str, tuple[str, str]]:
    """The old and the new text of each fact that differs. A text is empty where its side lacks the fact."""
    before, now = facts(_as_far_as_both_looked(old, new)), facts(_as_far_as_both_looked(new, old))
    return {key: (before.get(key, ""), now.get(key, "")) for key in now | before if before.get(key) != now.get(key)}


def differences(old: Environment, new: Environment, cases: Iterable[tuple[CaseResult, CaseResult]]) -> list[str]:
    """All differences between two environments, and between the models that `cases` used in the old and the new."""
    changed = {
        f"revision of {model}": (before.revisions[model], revision)
        for before, now in cases
        for model, revision in now.revisions.items()
        if before.revisions.get(model, revision) != revision
    }
    changed |= changed_facts(old, new)
    found = [f"{key} {before or 'none'} → {now or 'none'}" for key, (before, now) in changed.items()]
    # Another version has other files, which needs no mention. An edited checkout shows in nothing else.
    edited = any(old.source_digests.get(path, digest) != digest for path, digest in new.source_digests.items())
    return [*found, "the files of vLLM or of a plugin"] if edited and old.packages == new.packages else found


def changes_between(old: Result, new: Result) -> list[str] | None:
    """Everything that is recorded to differ between two results of a case. None if an environment is unknown."""
    if not (old.environment and new.environment):
        return None
    found = differences(old.environment, new.environment, [(old.case, new.case)])
    # `definition` is a digest of the case's settings.
    was_edited = old.case.definition and new.case.definition and old.case.definition != new.case.definition
    return [*found, "the case's settings"] if was_edited else found


def _as_far_as_both_looked(environment: Environment, other: Environment) -> Environment:
    """Leave out the devices that only one side looked for, with their environment variables.

    A run looks for a device only if it has selected a case for it, so a narrower run has lost no hardware.
    """
    devices = environment.devices | other.devices
    one_sided = environment.devices.keys() ^ other.devices.keys()
    prefixes = tuple(prefix for name in one_sided for prefix in devices[name].tuning_env)
    return environment.model_copy(
        update={
            "devices": {name: device for name, device in environment.devices.items() if name not in one_sided},
            "variables": {name: text for name, text in environment.variables.items() if not name.startswith(prefixes)},
        }
    )
