"""A slip in a matrix is no verdict on the device, though vLLM refuses it as it would an unsupported setting."""

from __future__ import annotations

import re

from harness.child.exceptions import UnknownArgument
from harness.judging.failure import Failure, FailureKind
from harness.judging.findings import Findings
from harness.results.record import Cause
from harness.run.deciding.expectation import error_differs
from harness.run.observing.observation import Observation
from harness.run.planning.plan import Plan

# Pydantic's kinds of error for a key or a value that the field's type does not have. A check's own is `value_error`.
_MALFORMED = re.compile(
    r"\w+_(type|parsing)|literal_error|enum|int_from_float|unexpected_keyword_argument|extra_forbidden"
)
_NO_SUCH_VALUE = re.compile(
    r"^vllm serve: |Unknown (attention backend|quantization method|dtype)|Invalid attention backend"
    r"|Invalid value '\w+' for VLLM_ATTENTION_BACKEND"
)


def slip(plan: Plan, observation: Observation) -> Findings:
    """Blocks the case, unless its rule expects this very refusal: a matrix may test that a release lacks something."""
    failure = observation.failure
    if not (failure and failure.kind is FailureKind.REFUSAL and failure.cause and _is_slip(failure.cause)):
        return Findings()
    rule = plan.case.rule(plan.packages.versions)
    if rule and rule.status == "rejected" and not error_differs(rule.error, failure.cause):
        return Findings()
    return Findings(unjudged=Failure(FailureKind.UNAVAILABLE, failure.cause))


def _is_slip(cause: Cause) -> bool:
    if cause.phase != "configure":
        return False
    kinds = re.findall(r"\[type=(\w+), input_value=", cause.message)
    is_malformed = cause.type == "ValidationError" and any(map(_MALFORMED.fullmatch, kinds))
    return is_malformed or cause.type == UnknownArgument.__name__ or bool(_NO_SUCH_VALUE.search(cause.message))
