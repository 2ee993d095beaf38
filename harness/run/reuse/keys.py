"""Defines when two cases may use the same engine, or the same compile cache.

A case is one test: one combination of a matrix's values. A unit is one card or chip that a case can have to itself. An
engine's identity has digests of its resolved configuration and environment (`engine`), and of the imported source files
(`code`).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from harness.child.fingerprint import digest
from harness.child.protocol.engine import EngineIdentity
from harness.devices.protocol import Unit
from harness.run.planning.plan import Plan

# The settings in which two cases may differ and still share an engine. Every other setting is part of the key, so a new
# setting is safe by default. True leaves out a whole setting, and a set leaves out those fields of it.
NOT_IN_THE_KEY: dict[str, Any] = {
    # The identity covers the configuration that vLLM resolved from these two. Different requests often resolve to the
    # same one.
    "model": True,
    "engine": True,
    # A shared engine's output is stored under the requests that produced it.
    "workload": {"run"},
    # Each case applies these for itself, before or after the engine runs.
    "requires": True,
    "judge": True,
    "speed": {"threshold"},
    "prove": {"acceptance_rate", "repeat_acceptance_rate", "effective", "arguments"},
}


def engine_key(plan: Plan, identity: EngineIdentity, units: Sequence[Unit]) -> str:
    """Return a digest that is equal for two cases only if they would build the same engine on the same units."""
    settings = plan.settings.model_dump(exclude=NOT_IN_THE_KEY)
    # The identity ignores environment variables whose names look like a CI service's. A matrix may set such a
    # variable, so all that the case sets are added.
    return digest([identity.engine, plan.engine.variables, settings, plan.case.device, [unit.key for unit in units]])


def cache_key(plan: Plan, identity: EngineIdentity, units: Sequence[Unit]) -> str:
    """Return the name of an engine's compile cache. A cache outlasts the run, so it covers software and hardware."""
    inventory = plan.hardware.inventory
    software = [plan.packages.installed, plan.packages.python, identity.code]
    hardware = [inventory.driver, [unit.name for unit in units or inventory.units]]
    return digest([identity.engine, plan.engine.variables, software, hardware])
