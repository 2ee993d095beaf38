"""Writes a script's `judge` function, which calls the very judge that found the output wrong.

The script reproduces a failed case, which is one test of a matrix. A judge is a function that checks output against the
reference, a trusted model. Its `Trial` argument has the settings, the engine's configuration and the reference.
`literal` turns values and calls into source, and `redactor` masks secrets.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

from harness.judging.findings import WrongOutput
from harness.judging.workload import Trial
from harness.results.redact import Redactor
from harness.run.planning.plan import parallel_size
from harness.run.references.choice import CaseReference
from harness.run.reproducer.details import AttemptDetails
from harness.run.reproducer.literals import Code, Literals
from harness.run.reproducer.portable import script_inputs
from harness.script.references import EagerEngineReference, HostReference


def judge_lines(wrong: WrongOutput, details: AttemptDetails, literal: Literals, redactor: Redactor) -> list[str]:
    """The body of `judge(output)`."""
    workload, trial = wrong.workload, wrong.trial
    assert workload is not None
    assert trial is not None
    function = wrong.judge or workload.judge
    owner = getattr(function, "__self__", None)
    judge = f"{literal.call(type(owner))}.{function.__name__}" if owner else literal(function)
    reference = _reference(trial, details, literal, redactor)
    literal.bundle.add_methods_for(judge)
    # Only the settings that the judge may look at are written, which keeps the script short.
    settings = {name: value for name, value in trial.settings if name in literal.bundle.attributes}
    # A script reads the memory of the first data-parallel rank's workers only.
    ranks = parallel_size(details.plan.engine.arguments.get("data_parallel_size"))
    held_bytes = trial.held_bytes and trial.held_bytes // ranks
    # A script records no forward passes. With `steps=None` a judge that needs them raises, where `[]` could pass.
    measured = {"loaded_dtypes": list(trial.loaded_dtypes), "held_bytes": held_bytes, "steps": None}
    positional = map(Code, ("settings", "configuration()", "model_info()", "reference"))
    return [
        f"settings = {_namespace(settings, literal)}",
        f"reference = {reference}",
        f"return {judge}(output, {literal.call(Trial, *positional, **measured)})",
    ]


def _reference(trial: Trial, details: AttemptDetails, literal: Literals, redactor: Redactor) -> str:
    """The source that builds the case's reference. `eager.asked` is set if that was a second, eager vLLM engine."""
    used = trial.reference
    assert isinstance(used, CaseReference)
    if used.eager.asked:
        arguments = script_inputs(used.eager.asked.arguments, details, redactor, {}).arguments
        return literal.call(EagerEngineReference, used.job, arguments, used.eager.asked.variables)
    return literal.call(HostReference, used.job)


def _namespace(fields: dict[str, Any], literal: Literals) -> Code:
    """An object with these attributes. It stands in for one of the harness's pydantic models."""
    nested = {name: _namespace(dict(each), literal) for name, each in fields.items() if isinstance(each, BaseModel)}
    return literal.call(SimpleNamespace, **fields | nested)
