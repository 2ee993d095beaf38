"""What the outcomes of the user's own checks come to."""

from harness.judging.findings import Findings, WrongOutput
from harness.workloads.checks import Checks
from harness.workloads.checks.requests import CheckOutcome
from tests.unit.builders import trial


def test_checks_that_pass_are_evidence():
    assert Checks().judge([CheckOutcome("f.py:a", None)], trial()) == Findings(
        evidence={"checks": {"f.py:a": "passed"}}
    )


def test_the_first_that_failed_is_the_cause_and_every_outcome_is_kept():
    output = [
        CheckOutcome("f.py:a", None),
        CheckOutcome("f.py:b", "too long", "line 2"),
        CheckOutcome("f.py:c", "too short"),
    ]
    assert Checks().judge(output, trial()) == Findings(
        WrongOutput("f.py:b: too long", "f.py:b", type="AssertionError", traceback="line 2"),
        evidence={"checks": {"f.py:a": "passed", "f.py:b": "failed", "f.py:c": "failed"}},
    )


def test_a_failure_without_words_is_a_failure():
    findings = Checks().judge([CheckOutcome("f.py:a", "")], trial())
    assert (findings.wrong.step, findings.evidence) == ("f.py:a", {"checks": {"f.py:a": "failed"}})
