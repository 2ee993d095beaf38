"""What the outcomes of the user's own checks come to."""

from harness.child.workloads.checks import Checked
from harness.judging.findings import Findings
from harness.results.record import Cause
from harness.run.check import Check
from harness.run.judges.checks import Checks
from tests.unit.builders import trial


def test_checks_that_pass_are_evidence():
    assert Checks().judge([Checked("f.py:a", None)], trial()) == Findings(evidence={"checks": {"f.py:a": "passed"}})


def test_the_first_that_failed_is_the_cause_and_every_outcome_is_kept():
    output = [Checked("f.py:a", None), Checked("f.py:b", "too long", "line 2"), Checked("f.py:c", "too short")]
    assert Checks().judge(output, trial()) == Findings(
        Cause(type="AssertionError", message="f.py:b: too long", phase="generate", step="f.py:b", traceback="line 2"),
        evidence={"checks": {"f.py:a": "passed", "f.py:b": "failed", "f.py:c": "failed"}},
    )


def test_a_failure_without_words_is_a_failure():
    findings = Checks().judge([Checked("f.py:a", "")], trial())
    assert (findings.wrong.step, findings.evidence) == ("f.py:a", {"checks": {"f.py:a": "failed"}})


def test_a_script_needs_no_check_but_the_function():
    assert Checks().judge([Checked("f.py:a", "")], trial()).check == Check("")
