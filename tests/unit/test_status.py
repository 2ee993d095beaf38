"""The decision: the table of docs/reference/statuses.md."""

import pytest

from harness.judging.failure import Failure, FailureKind
from harness.judging.findings import Findings
from harness.matrix.vocabulary import STATUSES
from harness.results.record import Cause
from harness.run.deciding.status import Decision, decide

ERROR = Cause(type="Error", message="it failed", phase="build")
WRONG = Cause(type="WrongOutput", message="a token is wrong", phase="generate")
LEAK = Cause(type="MemoryLeak", message="1 GiB stayed", phase="release")
CHANGED = ("cudagraph_mode: FULL -> NONE",)
NO_REFERENCE = Failure(FailureKind.UNAVAILABLE, Cause(type="ReferenceFailed", message="no", phase="score"))
OUR_FAULT = Failure(FailureKind.INTERNAL, Cause(type="InternalError", message="no", phase="call"))
CRASH, REFUSAL = Failure(FailureKind.CRASH, ERROR), Failure(FailureKind.REFUSAL, ERROR)

TABLE = [
    # How the child ended, what was found, the memory that stayed, and the decision.
    (None, Findings(), None, Decision("supported")),
    (None, Findings(unverified=("backend",), steps_not_run={"s": "why"}), None, Decision("supported")),
    (None, Findings(fallbacks=CHANGED), None, Decision("fallback")),
    (REFUSAL, Findings(), None, Decision("rejected", ERROR)),
    (None, Findings(wrong=WRONG), None, Decision("wrong_output", WRONG)),
    (CRASH, Findings(), None, Decision("crashed", ERROR)),
    (Failure(FailureKind.HANG, ERROR), Findings(), None, Decision("timeout", ERROR)),
    (Failure(FailureKind.MEMORY, ERROR), Findings(), None, Decision("out_of_memory", ERROR)),
    (None, Findings(), LEAK.message, Decision("leaked", LEAK)),
    (None, Findings(leak=LEAK.message), None, Decision("leaked", LEAK)),
    (Failure(FailureKind.UNAVAILABLE, ERROR), Findings(), None, Decision("blocked", ERROR)),
    (Failure(FailureKind.HARDWARE, ERROR), Findings(), None, Decision("blocked", ERROR)),
    (Failure(FailureKind.INTERNAL, ERROR), Findings(), None, Decision("blocked", ERROR)),
    (None, Findings(unjudged=NO_REFERENCE), None, Decision("blocked", NO_REFERENCE.cause)),
    (Failure(FailureKind.ABSENT, reason="no card"), Findings(), None, Decision("skipped", reason="no card")),
    (Failure(FailureKind.UNFINISHED, ERROR, "cut off"), Findings(), None, Decision("not_run", ERROR, "cut off")),
]
TWO_AT_ONCE = [
    (None, Findings(wrong=WRONG, fallbacks=CHANGED), LEAK.message, Decision("wrong_output", WRONG)),
    (None, Findings(wrong=WRONG, unjudged=NO_REFERENCE), None, Decision("wrong_output", WRONG)),
    (CRASH, Findings(wrong=WRONG), None, Decision("wrong_output", WRONG)),
    (Failure(FailureKind.HARDWARE, ERROR), Findings(wrong=WRONG), None, Decision("blocked", ERROR)),
    (REFUSAL, Findings(wrong=WRONG), None, Decision("wrong_output", WRONG)),
    (CRASH, Findings(fallbacks=CHANGED), LEAK.message, Decision("crashed", ERROR)),
    (CRASH, Findings(unjudged=NO_REFERENCE), None, Decision("crashed", ERROR)),
    (REFUSAL, Findings(unjudged=OUR_FAULT), None, Decision("blocked", OUR_FAULT.cause)),
    (None, Findings(unjudged=NO_REFERENCE, fallbacks=CHANGED), LEAK.message, Decision("blocked", NO_REFERENCE.cause)),
    (None, Findings(fallbacks=CHANGED, leak="the reference's"), LEAK.message, Decision("leaked", LEAK)),
]


@pytest.mark.parametrize(("failure", "findings", "leak", "decision"), TABLE + TWO_AT_ONCE)
def test_the_table(failure, findings, leak, decision):
    assert decide(failure, findings, leak) == decision


def test_the_table_has_every_status_and_every_trouble():
    assert {decision.status for *_, decision in TABLE} == set(STATUSES)
    assert {failure.kind for failure, *_ in TABLE if failure} == set(FailureKind)
