"""Whether a status was expected: the outcomes and the rules of docs/statuses.md."""

import pytest

from harness.matrix.schema import Rule
from harness.results.record import Cause
from harness.run import expectation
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
