"""When two cases may use one engine, or one compile cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from harness.child.fingerprint import digest
from harness.child.protocol.engine import EngineIdentity
from harness.devices.protocol import Unit
from harness.run.planning.plan import Plan

# Every other setting keeps engines apart, so that a new one is safe until someone has thought about it.
HARMLESS: dict[str, Any] = {
    # The identity covers what vLLM made of these two, and the point is that many requests resolve alike.
    "model": True,
    "engine": True,
    # A shared engine's output is stored under the work that produced it.
    "workload": {"run"},
    # These are applied to each case by itself, before the engine runs or after.
    "requires": True,
    "judge": True,
    "speed": {"threshold"},
    "prove": {"acceptance_rate", "repeat_acceptance_rate", "effective", "arguments"},
}


def engine_key(plan: Plan, identity: EngineIdentity, units: Sequence[Unit]) -> str:
    settings = plan.settings.model_dump(exclude=HARMLESS)
    # The plan's variables count even where the identity takes their names for a CI service's.
    return digest([identity.engine, plan.env, settings, plan.case.device, [unit.key for unit in units]])


def cache_key(plan: Plan, identity: EngineIdentity, units: Sequence[Unit]) -> str:
    """A cache outlasts the run, so the software and the hardware count too."""
    inventory = plan.hardware.inventory
    software = [plan.packages.installed, plan.packages.python, identity.code]
    hardware = [inventory.driver, [unit.name for unit in units or inventory.units]]
    return digest([identity.engine, plan.env, software, hardware])
