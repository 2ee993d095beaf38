"""The engine arguments and the environment variables of a script, in a form that another machine can use.

The script reproduces a failed test. `Redactor` replaces each secret with `MASK`.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.masking.mask import MASK
from harness.results.record import Record, Values
from harness.results.redact import Redactor
from harness.run.planning.plan import DEFAULT_VARIABLES
from harness.run.reproducer.details import AttemptDetails

# Whoever runs the script chooses the devices, the cache folder and the port.
_MACHINE_SPECIFIC = ("_VISIBLE_", "VLLM_CACHE_ROOT", "VLLM_PORT")
# With Python's fault handler on, a process that gets a fatal signal prints the signal's name and its stack.
_ALWAYS = {**DEFAULT_VARIABLES, "PYTHONFAULTHANDLER": "1"}


class ScriptInputs(Record):
    arguments: Values
    environment: Values
    withheld: list[str] = []
    """The names of the arguments and variables that were left out because they held a secret."""


def script_inputs(
    arguments: Values, details: AttemptDetails, redactor: Redactor, more_variables: Mapping[str, str]
) -> ScriptInputs:
    portable = details.models.portable(arguments, for_vllm=True)
    masked = redactor.record(ScriptInputs(arguments=portable, environment={**_environment(details), **more_variables}))
    withheld = [name for name, value in (masked.arguments | masked.environment).items() if MASK in str(value)]
    return ScriptInputs(
        arguments={name: value for name, value in masked.arguments.items() if name not in withheld},
        environment={name: value for name, value in masked.environment.items() if name not in withheld},
        withheld=withheld,
    )


def _environment(details: AttemptDetails) -> dict[str, Any]:
    """The user's environment variables that affect vLLM, torch or the device, and those that the test set."""
    plan, reported = details.plan, details.observation.engine_arguments
    inherited = plan.hardware.tuning_variables()
    from_user = {
        name: value for name, value in inherited.items() if not any(word in name for word in _MACHINE_SPECIFIC)
    }
    merged = {**_ALWAYS, **from_user, **plan.engine.variables, **(reported.variables if reported else {})}
    if path := merged.get("PYTHONPATH"):
        merged["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in path.split(os.pathsep))
    return {name: value for name, value in merged.items() if value is not None}
