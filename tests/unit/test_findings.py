"""Which judgement a case shows when several workloads have one."""

import pytest

from harness.judging.findings import Findings, WrongOutput

WRONG = WrongOutput("no")
FIRST, SECOND = {"reference": "first", "weaker": None}, {"reference": "second", "weaker": None}


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        (Findings(judgement=FIRST), Findings(judgement=SECOND), FIRST),
        (Findings(judgement=FIRST), Findings(WRONG, judgement=SECOND), SECOND),
        (Findings(WRONG, judgement=FIRST), Findings(judgement=SECOND), FIRST),
        (Findings(WRONG, judgement=FIRST), Findings(WRONG, judgement=SECOND), FIRST),
        (Findings(judgement=FIRST), Findings(WRONG), FIRST),
        (Findings(), Findings(judgement=SECOND), SECOND),
    ],
)
def test_the_judgement_is_that_of_the_first_complaint(first, second, shown):
    assert (first | second).judgement == shown


def test_a_workload_can_call_output_wrong_in_a_word():
    assert Findings.wrong_output("no") == Findings(wrong=WRONG)


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [(None, None, None), ("a", None, "a"), (None, "b", "b"), ("a", "a", "a"), ("a", "b", "a; b")],
)
@pytest.mark.parametrize(("wrong", "shown"), [(None, "first"), (WRONG, "second")])
def test_the_judgement_that_is_shown_names_every_way_of_judging_less_strictly(first, second, both, wrong, shown):
    earlier = Findings(judgement={"reference": "first", "weaker": first})
    later = Findings(wrong, judgement={"reference": "second", "weaker": second})
    assert (earlier | later).judgement == {"reference": shown, "weaker": both}
    assert (earlier.judgement["weaker"], later.judgement["weaker"]) == (first, second)


def test_the_workloads_of_both_are_kept_in_order():
    assert (Findings(workloads=("text",)) | Findings(workloads=("lora",))).workloads == ("text", "lora")
