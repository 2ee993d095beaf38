"""What holds of the decision, and of adding findings up, whatever was found."""

from hypothesis import given
from hypothesis import strategies as st

from harness.judging.failure import Failure, FailureKind
from harness.judging.findings import Findings, WrongOutput
from harness.matrix.vocabulary import WORKING
from harness.results.record import Cause
from harness.run.deciding.status import decide
from tests.unit.seeded import seeded

words = st.sampled_from("abc")
lines = st.lists(words, unique=True).map(tuple)
values = st.dictionaries(words, words, max_size=2)
causes = st.builds(Cause, type=words, message=words, phase=words)
failures = st.none() | st.builds(Failure, st.sampled_from(FailureKind), causes)
leaks = st.none() | words
findings = st.builds(
    Findings,
    wrong=st.none() | st.builds(WrongOutput, message=words, type=words, phase=words, judge=st.none()),
    no_proof=st.none() | words,
    unjudged=failures,
    leak=leaks,
    fallbacks=lines,
    unverified=lines,
    judgement=st.just({}) | st.fixed_dictionaries({"reference": words, "weaker": st.none()}),
    requested=values,
    effective=values,
    evidence=values,
    steps_not_run=values,
)


@seeded
@given(failures, findings, leaks)
def test_a_case_works_only_if_nothing_went_wrong(failure, found, leak):
    decision = decide(failure, found, leak)
    went_wrong = bool(failure or leak or found.wrong or found.unjudged or found.leak)
    assert (decision.status not in WORKING) == (decision.cause is not None) == went_wrong
    assert (decision.status == "supported") == (not went_wrong and not found.fallbacks)


@seeded
@given(failures, findings, leaks)
def test_nothing_but_faulty_hardware_hides_wrong_output(failure, found, leak):
    is_sound = not failure or failure.kind is not FailureKind.HARDWARE
    assert (decide(failure, found, leak).status == "wrong_output") == (bool(found.wrong) and is_sound)


@seeded
@given(failures, findings, findings, leaks)
def test_more_findings_never_make_a_case_better(failure, first, second, leak):
    def rank(found):
        return {"supported": 0, "fallback": 1}.get(decide(failure, found, leak).status, 2)

    assert rank(first | second) == rank(second | first) == max(rank(first), rank(second))


@seeded
@given(findings)
def test_adding_nothing_or_the_same_changes_nothing(found):
    assert found | Findings() == Findings() | found == found | found == found


@seeded
@given(findings, findings, findings, failures, leaks)
def test_the_grouping_does_not_change_the_decision(first, second, third, failure, leak):
    assert decide(failure, (first | second) | third, leak) == decide(failure, first | (second | third), leak)


@seeded
@given(findings, findings)
def test_the_first_complaint_stands_and_the_second_value_and_every_line(first, second):
    both = first | second
    for name in ("wrong", "no_proof", "unjudged", "leak"):
        assert getattr(both, name) == (getattr(first, name) or getattr(second, name))
    for name in ("requested", "effective", "evidence", "steps_not_run"):
        assert getattr(both, name) == {**getattr(first, name), **getattr(second, name)}
    for name in ("fallbacks", "unverified"):
        earlier, later = getattr(first, name), getattr(second, name)
        assert getattr(both, name) == (*earlier, *(line for line in later if line not in earlier))
