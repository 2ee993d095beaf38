"""Gives a case its outcome, such as `passed` or `xfailed`.

A case's status says what happened. Its outcome says whether the matrix's `expect` rule expected that, and so whether
pytest counts the case as a failure.

A case is one test: one combination of a matrix's values. A fallback means that vLLM ran something other than what was
requested. The effective values are those that really ran. A setting is unverified if nothing showed that it took
effect.
"""

from __future__ import annotations

import re

from harness.matrix.schema.matrix_file import ExpectedError, Rule
from harness.matrix.vocabulary import FAILING, NO_VERDICT, WORKING
from harness.results import fallbacks
from harness.results.record import CaseResult, Cause, Expected, Outcome
from harness.run.readback.comparison import same


def settle(record: CaseResult, rule: Rule | None, strict: bool) -> None:
    """Fill in a record's `outcome` and `expected`, and its `reason` if the outcome is not `passed`.

    `rule` is the `expect` rule that applies to the case, if any. `strict` is `--matrix-strict`.
    """
    record.expected = (
        None
        if rule is None
        else Expected(
            status=rule.status,
            reason=rule.reason,
            effective=rule.effective,
            fallbacks=rule.fallbacks,
            error=rule.error.model_dump(exclude_none=True) if rule.error else {},
            basis=rule.basis,
        )
    )
    if record.status in ("skipped", "not_run"):
        record.outcome = "skipped"
    else:
        record.outcome, record.reason = _outcome(record, rule, strict)


def _outcome(record: CaseResult, rule: Rule | None, strict: bool) -> tuple[Outcome, str | None]:
    """Return the outcome, and the reason for any outcome but `passed`."""
    happened = _happened(record)
    if record.status == "blocked":  # The case could not be tested.
        return "error", happened
    if rule is None:
        if record.status not in WORKING:  # `WORKING` is `supported` and `fallback`.
            return "failed", happened
        if strict and record.status == "fallback":
            return "failed", f"{happened}; no expect rule declares it, and --matrix-strict is on"
    elif record.status != rule.status:
        advice = (
            "; the known failure is gone, so remove its rule"
            if rule.status in FAILING and record.status in WORKING and not record.unverified
            else ""
        )
        return "failed", f"expected {rule.status}, got {happened}{advice}"
    elif problem := error_differs(rule.error, record.cause) or _what_ran_differs(rule, record):
        return "failed", f"{problem}, got {happened}"
    elif rule.status in FAILING:  # A crash, a timeout, a leak, a lack of memory or wrong output.
        return "xfailed", f"known failure ({rule.reason or 'no reason given'}): {happened}"
    elif strict and record.status == "fallback" and (unlisted := fallbacks.unlisted(record, rule)):
        return (
            "failed",
            f"fallback: {'; '.join(unlisted)}; its expect rule does not list that, and --matrix-strict is on",
        )
    if strict and record.unverified and record.status in WORKING:
        return "failed", f"{', '.join(record.unverified)} could not be verified, and --matrix-strict is on"
    # `NO_VERDICT` has the statuses that say nothing about the device: `blocked`, `skipped` and `not_run`.
    earlier = [each.status for each in record.attempts if each.status not in NO_VERDICT]
    if strict and record.flaky and earlier:
        return "failed", f"flaky: an earlier attempt was {earlier[0]}, and --matrix-strict is on"
    return "passed", None


def _happened(record: CaseResult) -> str:
    """Describe the status with its cause or its fallbacks, for a message."""
    if record.cause:
        return f"{record.status}: {record.cause.type}: {record.cause.message}"
    return f"fallback: {'; '.join(record.fallbacks)}" if record.status == "fallback" else record.status


def error_differs(error: ExpectedError | None, cause: Cause | None) -> str | None:
    """Return how `cause` differs from the error that a rule expects, or None if it matches."""
    if error is None:
        return None
    if error.type and not (
        cause and error.type.rpartition(".")[2].lower() in map(str.lower, [cause.type, *cause.bases])
    ):
        return f"expected an error of type {error.type}"
    if error.match and not (cause and _matches(error.match, cause.message)):
        return f"expected an error that matches {error.match!r}"
    return None


def _matches(pattern: str, message: str) -> bool:
    # Pydantic appends every argument to its message. That part is cut off, or a pattern could match an argument's name
    # in any error.
    return re.search(pattern, re.sub(r" \[type=\w+, input_value=.*", "", message)) is not None


def _what_ran_differs(rule: Rule, record: CaseResult) -> str | None:
    """Return how the effective values or fallbacks differ from those that the rule lists, or None if they match.

    A rule that lists neither accepts any fallback here. `--matrix-strict` is checked separately.
    """
    if record.status not in WORKING or not (rule.effective or rule.fallbacks):
        return None
    for name, value in rule.effective.items():
        if not same(value, ran := record.effective.get(name)):
            return f"expected {name} {value} to run, not {'an unknown one' if ran is None else ran}"
    if unseen := fallbacks.unseen(record, rule.fallbacks):
        return f"expected a fallback that matches {unseen[0]!r}"
    for line in fallbacks.unlisted(record, rule):
        if changed := fallbacks.changed_name(record, line):
            return f"expected no change of {changed}"
        if rule.fallbacks:
            return f"expected no fallback {line!r}"
    return None
