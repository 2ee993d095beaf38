"""Whether a status was expected: the outcomes and the rules of docs/reference/statuses.md."""

import pytest

from harness.matrix.schema.matrix_file import Rule
from harness.results.record import Attempt, Cause, Expected
from harness.run.deciding import expectation
from tests.unit.builders import record

REFUSAL = {"status": "rejected", "error": {"type": "ValueError", "match": "float16"}}
NARROWED = {"status": "fallback", "effective": {"cudagraph_mode": "NONE"}}
FELL_BACK = {
    "requested": {"backend": "FLASH_ATTN", "cudagraph_mode": "FULL"},
    "effective": {"cudagraph_mode": "NONE"},
    "fallbacks": ["cudagraph_mode: FULL -> NONE"],
}


def error(kind, message, *bases):
    return {"cause": Cause(type=kind, message=message, phase="configure", bases=list(bases))}


@pytest.mark.parametrize(
    ("status", "details", "rule", "strict", "outcome"),
    [
        ("supported", {}, None, True, "passed"),
        ("supported", {"unverified": ["backend"]}, None, False, "passed"),
        ("supported", {"unverified": ["backend"]}, {"status": "supported"}, True, "failed"),
        ("fallback", FELL_BACK, None, False, "passed"),
        ("fallback", FELL_BACK, None, True, "failed"),
        ("fallback", FELL_BACK, NARROWED, True, "passed"),
        ("fallback", FELL_BACK, {"status": "supported"}, False, "failed"),
        ("fallback", FELL_BACK | {"effective": {"cudagraph_mode": "PIECEWISE"}}, NARROWED, False, "failed"),
        ("fallback", FELL_BACK | {"effective": {"cudagraph_mode": None}}, NARROWED, False, "failed"),
        ("fallback", FELL_BACK | {"fallbacks": ["backend: FLASH_ATTN -> X"]}, NARROWED, False, "failed"),
        ("rejected", error("ValueError", "no float16"), None, False, "failed"),
        ("rejected", error("ValueError", "no float16"), REFUSAL, False, "passed"),
        ("rejected", error("ValidationError", "no float16", "ValueError"), REFUSAL, False, "passed"),
        ("rejected", error("ValueError", "no [type=value_error, input_value='float16']"), REFUSAL, False, "failed"),
        ("rejected", error("RuntimeError", "no float16"), REFUSAL, False, "failed"),
        ("out_of_memory", error("ValueError", "no float16"), REFUSAL, False, "failed"),
        ("supported", {}, REFUSAL, False, "failed"),
        ("crashed", {}, {"status": "crashed"}, False, "xfailed"),
        ("timeout", {}, {"status": "crashed"}, False, "failed"),
        ("supported", {}, {"status": "crashed"}, False, "failed"),
        ("blocked", {}, {"status": "crashed"}, False, "error"),
        ("skipped", {}, REFUSAL, True, "skipped"),
    ],
)
def test_the_outcome_says_whether_the_status_was_expected(status, details, rule, strict, outcome):
    result = record(status, **details)
    expectation.settle(result, rule and Rule(**rule), strict)
    assert result.outcome == outcome


LOGGED = "logged: WARNING [pool.py:7] no allocator, so the default pool"
EAGER_STEP = "dispatch: a padded decode ran eagerly"
CHANGED = FELL_BACK["fallbacks"][0]


@pytest.mark.parametrize(
    ("lines", "listed", "lax", "strict"),
    [
        ([CHANGED], {}, "passed", "failed"),
        ([LOGGED], {}, "passed", "failed"),
        ([CHANGED, LOGGED], NARROWED, "passed", "failed"),
        ([CHANGED, EAGER_STEP], NARROWED, "passed", "failed"),
        ([LOGGED], {"fallbacks": "default pool"}, "passed", "passed"),
        ([CHANGED, LOGGED, EAGER_STEP], NARROWED | {"fallbacks": ["pool", "^dispatch: .*decode"]}, "passed", "passed"),
        ([LOGGED, EAGER_STEP], {"fallbacks": "default pool"}, "failed", "failed"),
        ([LOGGED], {"fallbacks": ["default pool", "dispatch"]}, "failed", "failed"),
        ([CHANGED], NARROWED | {"fallbacks": "default pool"}, "failed", "failed"),
        ([CHANGED, LOGGED], {"fallbacks": "."}, "failed", "failed"),
    ],
)
def test_a_rule_passes_only_the_fallbacks_that_it_lists(lines, listed, lax, strict):
    rule = Rule(**{"status": "fallback"} | listed)
    outcomes = []
    for is_strict in (False, True):
        result = record("fallback", **FELL_BACK | {"fallbacks": lines})
        expectation.settle(result, rule, is_strict)
        outcomes.append(result.outcome)
    assert outcomes == [lax, strict]
    assert result.expected.fallbacks == rule.fallbacks


def test_strict_names_the_fallback_that_is_not_listed():
    result = record("fallback", **FELL_BACK | {"fallbacks": [CHANGED, LOGGED]})
    expectation.settle(result, Rule(**NARROWED), strict=True)
    assert result.reason == f"fallback: {LOGGED}; its expect rule does not list that, and --matrix-strict is on"


def settled(status, details, rule=None, strict=False):
    result = record(status, **details)
    expectation.settle(result, rule and Rule(**rule), strict)
    return result


def lines(*more):
    return FELL_BACK | {"fallbacks": [CHANGED, *more]}


def after(*statuses, flaky=True):
    return {"attempts": [Attempt(status=status) for status in statuses], "flaky": flaky}


NO = error("OSError", "no")
STRICT = ", and --matrix-strict is on"


@pytest.mark.parametrize(
    ("status", "details", "rule", "outcome", "reason"),
    [
        ("supported", {"reason": "of an earlier rule"}, None, "passed", None),
        ("not_run", {"reason": "over the budget"}, None, "skipped", "over the budget"),
        ("blocked", NO, None, "error", "blocked: OSError: no"),
        ("crashed", NO, None, "failed", "crashed: OSError: no"),
        ("crashed", NO, {"status": "supported"}, "failed", "expected supported, got crashed: OSError: no"),
        ("timeout", {}, {"status": "crashed"}, "failed", "expected crashed, got timeout"),
        ("supported", {}, REFUSAL, "failed", "expected rejected, got supported"),
        (
            "supported",
            {},
            {"status": "leaked"},
            "failed",
            "expected leaked, got supported; the known failure is gone, so remove its rule",
        ),
        (
            "crashed",
            NO,
            {"status": "crashed", "reason": "bug 7"},
            "xfailed",
            "known failure (bug 7): crashed: OSError: no",
        ),
        (
            "crashed",
            {},
            {"status": "crashed", "effective": {"backend": "B"}},
            "xfailed",
            "known failure (no reason given): crashed",
        ),
        (
            "crashed",
            {},
            {"status": "crashed", "error": {"type": "OSError"}},
            "failed",
            "expected an error of type OSError, got crashed",
        ),
        (
            "crashed",
            {},
            {"status": "crashed", "error": {"match": "no"}},
            "failed",
            "expected an error that matches 'no', got crashed",
        ),
        ("rejected", NO, {"status": "rejected", "error": {"type": "a.b.oserror"}}, "passed", None),
        (
            "rejected",
            error("ValueError", "no float16 [type=value_error, input_value=1]"),
            REFUSAL | {"error": {"match": "16$"}},
            "passed",
            None,
        ),
    ],
)
def test_the_reason_says_what_was_expected_and_what_happened(status, details, rule, outcome, reason):
    result = settled(status, details, rule)
    assert (result.outcome, result.reason) == (outcome, reason)


@pytest.mark.parametrize(
    ("details", "listed", "problem"),
    [
        (lines(), {"effective": {"cudagraph_mode": "FULL"}}, "expected cudagraph_mode FULL to run, not NONE"),
        (lines(), {"effective": {"proposer": "P"}}, "expected proposer P to run, not an unknown one"),
        (
            lines() | {"effective": {"preemption": False}},
            {"effective": {"preemption": True}},
            "expected preemption True to run, not False",
        ),
        (lines(), NARROWED | {"fallbacks": ["pool", "other"]}, "expected a fallback that matches 'pool'"),
        (lines(LOGGED), {"fallbacks": "pool"}, "expected no change of cudagraph_mode"),
        (lines(LOGGED, EAGER_STEP), NARROWED | {"fallbacks": "pool"}, f"expected no fallback {EAGER_STEP!r}"),
    ],
)
def test_the_reason_names_what_ran_otherwise(details, listed, problem):
    result = settled("fallback", details, {"status": "fallback"} | listed)
    assert (result.outcome, result.reason) == ("failed", f"{problem}, got fallback: {'; '.join(result.fallbacks)}")


@pytest.mark.parametrize(
    ("status", "details", "rule", "reason"),
    [
        ("fallback", lines(), None, f"fallback: {CHANGED}; no expect rule declares it"),
        (
            "fallback",
            lines(LOGGED),
            {"status": "fallback"},
            f"fallback: {CHANGED}; {LOGGED}; its expect rule does not list that",
        ),
        ("fallback", lines() | {"unverified": ["a", "b"]}, NARROWED, "a, b could not be verified"),
        ("supported", after("blocked", "crashed", "timeout"), None, "flaky: an earlier attempt was crashed"),
        (
            "rejected",
            error("ValueError", "float16") | after("crashed"),
            REFUSAL,
            "flaky: an earlier attempt was crashed",
        ),
    ],
)
def test_what_only_strict_fails(status, details, rule, reason):
    result = settled(status, details, rule, strict=True)
    assert (settled(status, details, rule).outcome, result.outcome, result.reason) == (
        "passed",
        "failed",
        reason + STRICT,
    )


@pytest.mark.parametrize("details", [{"unverified": ["backend"]}, lines(), after("rejected", flaky=False)])
def test_strict_asks_no_more_of_an_expected_refusal(details):
    assert settled("rejected", error("ValueError", "float16") | details, REFUSAL, strict=True).outcome == "passed"


@pytest.mark.parametrize(
    "rule",
    [
        NARROWED | {"fallbacks": ["pool"], "reason": "why", "basis": "source"},
        {"status": "rejected", "error": {"match": "no"}},
    ],
)
def test_the_result_keeps_the_rule_that_applied(rule):
    result = settled("skipped", {}, rule)
    assert result.expected == Expected(**rule)
    expectation.settle(result, None, strict=False)
    assert result.expected is None
