"""Writes a case's settings as a matrix that has only this case.

The result stores it, so that `shrink` and `recheck` can run the case again without the original matrix file, its hooks
or its folder.
"""

from __future__ import annotations

import dataclasses
from typing import Any

from harness.matrix.schema.settings import merge
from harness.models import FetchedModels
from harness.results.record import Values
from harness.run.planning.plan import Plan

# These keys of engine arguments are removed, because the matrix gives the backend and the modes as axes.
_MODES = {"compilation_config": ("mode", "level", "cudagraph_mode"), "attention_config": ("backend",)}


def own_matrix(plan: Plan, models: FetchedModels) -> Values:
    """Return the matrix as plain data. Models are named so that another machine can find them."""
    case, given = plan.case, plan.case.given()
    located = models.portable(models.engine)
    engine = _without_modes(given.get("engine", {}))
    engine |= {name: located[name] for name in ("tokenizer", "speculative_config") if name in engine}
    own: dict[str, Any] = {"model": located.get("model"), "engine": engine, "checks": plan.settings.checks}
    if plan.settings.judge.model:
        own |= {"judge": merge(given["judge"], {"model": models.by_folder[models.reference].name})}
    if declaration := case.matrix.file.devices.get(case.device):
        own["devices"] = {case.device: declaration.model_dump(exclude_unset=True)}
    settings = {key: value for key, value in (given | own).items() if value or key not in own}
    return settings | {"axes": {**dataclasses.asdict(plan.engine.modes), "device": case.device}}


def _without_modes(engine: dict[str, Any]) -> dict[str, Any]:
    rest = {name: value for name, value in engine.items() if name not in (*_MODES, "attention_backend")}
    for name, keys in _MODES.items():
        block = engine.get(name)
        if isinstance(block, dict) and (others := {key: value for key, value in block.items() if key not in keys}):
            rest[name] = others
    return rest
