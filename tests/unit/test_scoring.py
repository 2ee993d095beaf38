"""The token judge as a whole, and the negative controls that prove that an adapter or a medium mattered."""

import math
from dataclasses import replace

import pytest

from harness.child.protocol.reference import Question, Score
from harness.child.protocol.requests import Adapter, Medium, Request
from harness.judging.failure import ReferenceFailed
from harness.judging.findings import Findings
from harness.judging.reference import ReferenceScores
from harness.judging.scoring import Control, judge_form, judge_tokens
from harness.workloads.image import Image
from harness.workloads.lora import Lora
from harness.workloads.lora import requests as lora
from tests.unit.builders import batch, score, transcript, trial
from tests.unit.fixed_model import answered, position, reference

FIRST, SECOND = Adapter("m", 0), Adapter("m", 1)
RULED = Findings(evidence={"ruled": True})


def as_two_others(found):
    return [Control(replace(found[0], prompt=[number]), f"as {number}") for number in (1, 2)]


def judged(*scores, **more):
    return judge_tokens(transcript(batch()), trial(reference=lambda _: ReferenceScores("r", scores)), **more)


def test_a_features_rules_see_each_sample_with_its_score_and_the_limits():
    seen = []
    findings = judged(
        score(), score(1), score(1), rules=lambda each: seen.append(each) or RULED, controls=as_two_others
    )
    assert (findings.wrong, findings.no_proof, findings.evidence) == (None, None, RULED.evidence)
    assert [(sample.tokens, scored) for sample, scored in seen[0].pairs] == [([1, 2], score())]
    assert seen[0].tolerance.base_limits == findings.judgement["tolerances"]
    assert findings.judgement["requests"] == 1


def test_wrong_tokens_are_put_to_no_rule_and_need_no_control():
    findings = judged(score(1), score(), score(), rules=lambda _: RULED, controls=as_two_others)
    assert (findings.wrong.step, findings.no_proof, findings.evidence) == ("s", None, {})


@pytest.mark.parametrize(("gaps", "what"), [((0, 1), "as 1"), ((1, 0), "as 2")])
def test_every_control_must_be_refused(gaps, what):
    findings = judged(score(), *map(score, gaps), controls=as_two_others)
    assert findings.no_proof == f"the output would also have passed {what}, so it shows nothing"


def failing(questions):
    raise ReferenceFailed("it died")


@pytest.mark.parametrize(("output", "scorer"), [(batch(), reference), (batch(), failing), (batch(outputs=0), failing)])
def test_the_steps_that_did_not_run_are_kept_however_it_ends(output, scorer):
    output = transcript(answered("s", [1]) if scorer is reference else output, steps_not_run={"a": "b"})
    assert judge_tokens(output, trial(reference=scorer, logprobs=0)).steps_not_run == {"a": "b"}


def sent(step, prompt, **inputs):
    plain = answered(step, [1], prompt=[prompt])
    return replace(plain, requests=[replace(plain.requests[0], **inputs)])


def controlled(judge, batches, passing=()):
    """The findings, and the questions for the controls. The reference finds those wrong unless they are `passing`."""
    asked = []

    def scorer(questions):
        asked.extend(questions[len(batches) :])
        refusal = Score("p", [position({1: -9, 2: 0})])
        own = reference(questions[: len(batches)]).scores
        return ReferenceScores("r", own + [own[0] if each in passing else refusal for each in asked])

    return judge.judge(transcript(*batches), trial(reference=scorer, logprobs=0)), asked


def question(prompt, **inputs):
    return Question([prompt], [1], [[1]], **inputs)


ADAPTED = [
    sent(lora.ALONE, 4, adapter=FIRST),
    sent(lora.TOGETHER, 1, adapter=FIRST),
    sent(lora.TOGETHER, 2),
    sent(lora.TOGETHER, 3, adapter=SECOND),
]


def test_each_adapters_output_is_also_scored_without_it_and_under_the_other():
    findings, asked = controlled(Lora(), ADAPTED)
    assert (findings.wrong, findings.no_proof) == (None, None)
    assert asked == [question(3), question(3, adapter=FIRST), question(1, adapter=SECOND), question(1)]


@pytest.mark.parametrize(
    ("passing", "what"),
    [(question(1), "with its adapter ignored"), (question(3, adapter=FIRST), "under the other adapter")],
)
def test_an_adapter_that_is_too_weak_proves_nothing(passing, what):
    findings, _ = controlled(Lora(), ADAPTED, [passing])
    assert findings.no_proof == f"the output would also have passed {what}, so it shows nothing"


def test_the_first_output_for_each_medium_is_also_scored_with_the_other():
    red, blue = Medium("image", 0), Medium("image", 1)
    batches = [sent("s", 1), sent("s", 2, medium=red), sent("s", 3, medium=blue), sent("t", 4, medium=blue)]
    findings, asked = controlled(Image(), batches)
    assert (findings.wrong, findings.no_proof) == (None, None)
    assert asked == [question(3, medium=red), question(2, medium=blue)]


def without_logprobs(**sampling):
    """Judges the tokens 1 and 2, each of which is 29.9 nats below the reference's best."""
    output = transcript(replace(batch(rows=[]), requests=[Request([7], 2, {"logprobs": None, **sampling})]))
    return judge_tokens(output, trial(reference=lambda _: ReferenceScores("r", [score(gap=29.9)])))


@pytest.mark.parametrize(
    "sampling", [{"temperature": 0}, {"temperature": 1, "top_k": 1}, {"presence_penalty": 0, "repetition_penalty": 1}]
)
def test_a_greedy_token_that_is_far_off_is_wrong_however_the_request_is_spelt(sampling):
    findings = without_logprobs(**sampling)
    assert findings.wrong.message == "s: a token is 29.9 nats below the reference's best, and the limit is 0.05"


@pytest.mark.parametrize("sampling", [{"temperature": 1}, {"a_vendors_own_parameter": 1}])
def test_a_request_that_is_not_greedy_and_has_no_logprobs_is_not_counted_as_judged(sampling):
    findings = without_logprobs(**sampling)
    said = "a request that is not greedy asked for no logprobs, so its tokens were not judged"
    assert (findings.wrong, findings.steps_not_run) == (None, {"s": said})


def test_a_workload_that_generated_nothing_proves_nothing():
    assert judge_tokens(transcript(), trial(reference=failing)).no_proof == "the workload generated no token"


@pytest.mark.parametrize(
    ("errors", "words", "ratio_to_limit"),
    [
        ([(0, 0), (0, 0.12345)], "a token's logprobs are 0.123 nats", 1.2345),
        ([(0.03, 0.03), (0.04, 0.04)], "0.035 nats from the reference's on average", 1.75),
    ],
)
def test_the_worst_request_is_named_by_its_place_in_its_own_step(errors, words, ratio_to_limit):
    scores = [score(), *(score(0, *each) for each in errors)]
    output = transcript(batch("other"), batch(), batch())
    wrong = judge_tokens(output, trial(reference=lambda _: ReferenceScores("r", scores))).wrong
    assert (wrong.step, wrong.request, wrong.judge) == ("s", 1, judge_tokens)
    assert wrong.ratio_to_limit == pytest.approx(ratio_to_limit)
    assert words in wrong.message


@pytest.mark.parametrize(
    ("flawed", "request_index"),
    [
        (batch(outputs=0), None),
        (batch(rows=[[(1, math.nan), (9, 0)]] * 2), 1),
        (batch(rows=[[(1, -1)], [(2, -1)]]), 1),
        (batch(tokens=(1, 1), rows=[[(1, -2), (9, -1)]] * 2), 1),
    ],
)
def test_malformed_output_is_found_again_in_its_step_without_a_reference(flawed, request_index):
    output, given = transcript(batch("other"), batch(), flawed), trial(reference=failing)
    wrong = judge_tokens(output, given).wrong
    assert (wrong.step, wrong.request, wrong.judge) == ("s", request_index, judge_form)
    assert judge_form(output.of_step("s"), given).wrong == wrong
    assert judge_form(output.of_step("other"), given) == Findings()
