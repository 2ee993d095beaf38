"""The shipped n-gram rule, from the engine's counters to the verdict."""

from collections import Counter
from types import SimpleNamespace

import pytest

from harness.matrix import loader
from harness.workloads.text import Text
from harness.workloads.text import plan as text_plan
from harness.workloads.text.acceptance import judge_acceptance
from tests.unit.builders import batch, transcript, trial
from tests.unit.toy_engine import ToyEngine, run

DRAFTING = {"drafts": 3}


def counted(repeated, other):
    """Runs the workload on a driver that only counts. Each argument is (accepted, drafted) for one batch."""
    totals = Counter()

    def generate(requests, logprobs):
        accepted, drafted = repeated if engine.actions[-1].step == text_plan.REPEATED else other
        totals["vllm:spec_decode_num_accepted_tokens"] += accepted
        totals["vllm:spec_decode_num_draft_tokens"] += drafted
        return []

    driver = SimpleNamespace(
        generate=generate, route=list, can_check_requests=True, refusal=lambda _: None, metrics=totals.copy
    )
    engine = ToyEngine(driver, **DRAFTING)
    return run(Text(), engine)


def judged(repeated, other, proof):
    return judge_acceptance(counted(repeated, other), trial(settings={"prove": proof}, config=DRAFTING))


def shipped_proof():
    cases = loader.load(loader.shipped() / "speculative_decoding.yaml").cases
    return next(case for case in cases if case.axes["drafter"] == "ngram").as_written()["prove"]


@pytest.mark.parametrize(
    ("repeated", "other", "complaint"),
    [
        pytest.param((24, 30), (2, 90), None, id="healthy, with filler"),
        pytest.param((24, 24), (0, 1), None, id="healthy, without filler"),
        pytest.param((0, 93), (1, 90), "0 of 93", id="only filler"),
        pytest.param((16, 48), (2, 90), "16 of 48", id="only the first draft is right"),
        pytest.param((0, 0), (9, 9), "0 of 0", id="no draft where it counts"),
    ],
)
def test_an_ngram_drafter_is_judged_on_repeated_text(repeated, other, complaint):
    cause = judged(repeated, other, shipped_proof()).wrong
    message = complaint and f"repeated text: {complaint} draft tokens were accepted, and the case needs 50%"
    assert (cause and cause.message) == message


def test_the_overall_rate_counts_every_step():
    assert judged((24, 30), (2, 90), {"acceptance_rate": 0.05}).wrong is None
    cause = judged((24, 30), (2, 90), {"acceptance_rate": 0.2}).wrong
    assert cause.message == "42 of 840 draft tokens were accepted, and the case needs 20%"
    assert (cause.type, cause.phase) == ("LowAcceptance", "generate")


def test_a_rate_that_cannot_be_read_is_unverified():
    output = transcript(batch(), batch(text_plan.REPEATED))
    proof = shipped_proof() | {"acceptance_rate": 0.2}
    findings = judge_acceptance(output, trial(settings={"prove": proof}, config=DRAFTING))
    assert (findings.wrong, findings.unverified) == (None, ("acceptance_rate", "repeat_acceptance_rate"))


def test_a_case_that_needs_drafts_fails_on_an_engine_without_a_drafter():
    findings = judge_acceptance(transcript(batch()), trial(settings={"prove": {"acceptance_rate": 0}}))
    assert findings.wrong.message == "0 of 0 draft tokens were accepted, and the case needs 0%"


@pytest.mark.parametrize("before", [{}, {"draft_tokens": 0, "accepted_tokens": 0}])
def test_the_counts_on_repeated_text_are_evidence_without_a_rule(before):
    output = transcript(batch(**before), batch(text_plan.REPEATED, draft_tokens=9, accepted_tokens=0))
    findings = judge_acceptance(output, trial(config=DRAFTING))
    assert (findings.wrong, findings.evidence) == (None, {"repeat_draft_tokens": 9, "repeat_accepted_tokens": 0})


def test_the_overall_rate_needs_the_whole_workload_to_be_shown_again():
    wrong = judged((0, 9), (0, 9), {"acceptance_rate": 0.5}).wrong
    assert (wrong.step, wrong.judge) == (None, None)


def test_the_rate_on_repeated_text_is_shown_again_by_that_step_alone():
    given = trial(settings={"prove": {"repeat_acceptance_rate": 0.5}}, config=DRAFTING)
    output = counted((0, 9), (9, 9))
    wrong = judge_acceptance(output, given).wrong
    assert (wrong.step, wrong.type) == (text_plan.REPEATED, "LowAcceptance")
    assert wrong.judge(output.of_step(wrong.step), given).wrong == wrong
