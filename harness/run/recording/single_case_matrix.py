"""Writes a case's settings as a matrix that has only this case.

The result stores it, so that the commands `shrink` and `recheck` can run the case again without the original matrix
file, its hooks or its folder.

A matrix is a YAML file of settings and axes. A case is one test: one combination of the axes' values.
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


def single_case_matrix(plan: Plan, models: FetchedModels) -> Values:
    """Return the matrix as plain data. Models are named so that another machine can find them."""
    case, written = plan.case, plan.case.as_written()
    located = models.portable(models.engine)
    engine = _without_modes(written.get("engine", {}))
    engine |= {name: located[name] for name in ("tokenizer", "speculative_config") if name in engine}
    replaced: dict[str, Any] = {"model": located.get("model"), "engine": engine, "checks": plan.settings.checks}
    if plan.settings.judge.model:  # The trusted model that the output is compared with.
        replaced |= {"judge": merge(written["judge"], {"model": models.by_folder[models.reference].name})}
    if declaration := case.matrix.file.devices.get(case.device):
        replaced["devices"] = {case.device: declaration.model_dump(exclude_unset=True)}
    settings = {key: value for key, value in (written | replaced).items() if value or key not in replaced}
    return settings | {"axes": {**dataclasses.asdict(plan.engine.modes), "device": case.device}}


def _without_modes(engine: dict[str, Any]) -> dict[str, Any]:
    rest = {name: value for name, value in engine.items() if name not in (*_MODES, "attention_backend")}
    for name, keys in _MODES.items():
        section = engine.get(name)
        if isinstance(section, dict) and (others := {key: value for key, value in section.items() if key not in keys}):
            rest[name] = others
    return rest
