"""A script's engine arguments and variables, as another machine can use them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.results.record import CaseResult, Record, Values
from harness.results.redact import MASK, Redactor
from harness.run.models import portable
from harness.run.planning.plan import QUIET
from harness.run.reproducer.scene import Scene

# Which units and folders to use is up to whoever runs the script.
_OF_THIS_MACHINE = ("_VISIBLE_", "VLLM_CACHE_ROOT", "VLLM_PORT")
# A crash then says so in the output, with its stack.
_ALWAYS = {**QUIET, "PYTHONFAULTHANDLER": "1"}


class Inputs(Record):
    arguments: Values
    environment: Values
    withheld: list[str] = []
    """The names of those that held a secret."""


def inputs(record: CaseResult, scene: Scene, redactor: Redactor, more_variables: Mapping[str, str]) -> Inputs:
    arguments = portable(record.arguments, scene.models, with_revisions=True)
    masked = redactor.record(Inputs(arguments=arguments, environment={**_variables(scene), **more_variables}))
    withheld = [name for name, value in (masked.arguments | masked.environment).items() if MASK in str(value)]
    return Inputs(
        arguments={name: value for name, value in masked.arguments.items() if name not in withheld},
        environment={name: value for name, value in masked.environment.items() if name not in withheld},
        withheld=withheld,
    )


def _variables(scene: Scene) -> dict[str, Any]:
    plan, asked = scene.plan, scene.observation.asked
    users = {name: value for name, value in plan.hardware.steering().items() if not _is_local(name)}
    given = {**_ALWAYS, **users, **plan.env, **(asked.variables if asked else {})}
    if "ray" in (plan.engine.get("distributed_executor_backend"), plan.engine.get("data_parallel_backend")):
        given["RAY_USAGE_STATS_ENABLED"] = "0"
    if path := given.get("PYTHONPATH"):
        given["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in path.split(os.pathsep))
    return {name: value for name, value in given.items() if value is not None}


def _is_local(name: str) -> bool:
    return any(word in name for word in _OF_THIS_MACHINE)
