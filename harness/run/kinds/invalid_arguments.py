"""Recognises an error that is due to an invalid argument in the matrix, such as a misspelt name or value.

vLLM refuses it in the same way as a setting that the device does not support. But it says nothing about the device, so
the test case is `blocked` (it could not be tested) and not `rejected` (vLLM refused it on purpose).
"""

from __future__ import annotations

import re

from harness.child.exceptions import UnknownArgument
from harness.judging.failure import Failure, FailureKind
from harness.judging.findings import Findings
from harness.results.record import Cause
from harness.run.deciding.expectation import error_differs
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan

# Pydantic's error types for an unknown key, or for a value of the wrong type. An error from a validator of vLLM has
# the type `value_error`, which is not among them.
_MALFORMED = re.compile(
    r"\w+_(type|parsing)|literal_error|enum|int_from_float|unexpected_keyword_argument|extra_forbidden"
)
_NO_SUCH_VALUE = re.compile(
    r"^vllm serve: |Unknown (attention backend|quantization method|dtype)|Invalid attention backend"
    r"|Invalid value '\w+' for VLLM_ATTENTION_BACKEND"
)


def invalid_argument(plan: Plan, observation: Observation) -> Findings:
    """Return `Findings` whose `unjudged` blocks the case if vLLM refused an invalid argument, and else empty ones.

    A case whose `expect` rule expects this refusal is not blocked: a matrix may test that a vLLM release lacks an
    argument.
    """
    failure = observation.failure
    if not (failure and failure.kind is FailureKind.REFUSAL and failure.cause and _is_invalid_argument(failure.cause)):
        return Findings()
    rule = plan.case.rule(plan.packages.versions)
    if rule and rule.status == "rejected" and not error_differs(rule.error, failure.cause):
        return Findings()
    return Findings(unjudged=Failure(FailureKind.UNAVAILABLE, failure.cause))


def _is_invalid_argument(cause: Cause) -> bool:
    if cause.phase != "configure":
        return False
    error_types = re.findall(r"\[type=(\w+), input_value=", cause.message)
    is_malformed = cause.type == "ValidationError" and any(map(_MALFORMED.fullmatch, error_types))
    return is_malformed or cause.type == UnknownArgument.__name__ or bool(_NO_SUCH_VALUE.search(cause.message))
