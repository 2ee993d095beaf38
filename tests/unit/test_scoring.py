"""What the workloads that generate have in common, and the contrasts that prove an adapter or a medium mattered."""

from dataclasses import replace

import pytest
from harness.child.workloads import lora
from harness.run.judges import scoring
from harness.run.judges.lora import Lora
from harness.run.judges.media import Image
from harness.run.judges.scoring import Contrast, Scoring
from harness.run.references.protocol import ReferenceFailed, Scored

from harness.child.protocol.reference import Question, Score
from harness.child.protocol.requests import Adapter, Medium
from harness.judging.findings import Findings
from tests.unit.builders import call, generated, score, trial
from tests.unit.fixed_model import answered, position, reference, unproved

FIRST, SECOND = Adapter("m", 0), Adapter("m", 1)
RULED = Findings(evidence={"ruled": True})


def as_two_others(found):
    return [Contrast(replace(found[0], prompt=[number]), f"as {number}") for number in (1, 2)]


def judged(*scores, **more):
    return scoring.judge(generated(call()), trial(reference=lambda _: Scored("r", scores)), **more)


def test_a_features_rules_see_each_sample_with_its_score_and_the_limits():
    seen = []
    findings = judged(
        score(), score(1), score(1), rules=lambda each: seen.append(each) or RULED, contrasts=as_two_others
    )
    assert (findings.wrong, findings.unjudged, findings.evidence) == (None, None, RULED.evidence)
    assert [(sample.tokens, scored) for sample, scored in seen[0].pairs()] == [([1, 2], score())]
    assert seen[0].allowance.fixed == findings.judgement.tolerances
    assert findings.judgement.requests == 1


def test_wrong_tokens_are_put_to_no_rule_and_need_no_contrast():
    findings = judged(score(1), score(), score(), rules=lambda _: RULED, contrasts=as_two_others)
    assert (findings.wrong.step, findings.unjudged, findings.evidence) == ("s", None, {})


@pytest.mark.parametrize(("gaps", "what"), [((0, 1), "as 1"), ((1, 0), "as 2")])
def test_every_contrast_must_be_refused(gaps, what):
    findings = judged(score(), *map(score, gaps), contrasts=as_two_others)
    assert findings.unjudged == unproved(f"the output would also have passed {what}, so it shows nothing")


def test_no_sample_and_no_contrast_goes_unscored():
    with pytest.raises(ValueError, match="shorter"):
        judged(score(), score(1), contrasts=as_two_others)
    with pytest.raises(ValueError, match="shorter"):
        list(Scoring([None], [], None).pairs())


def failing(questions):
    raise ReferenceFailed("it died")


@pytest.mark.parametrize(("output", "scorer"), [(call(), reference), (call(), failing), (call(outputs=0), failing)])
def test_the_steps_that_did_not_run_are_kept_however_it_ends(output, scorer):
    output = generated(answered("s", [1]) if scorer is reference else output, logprobs=0, not_run={"a": "b"})
    assert scoring.judge(output, trial(reference=scorer)).steps_not_run == {"a": "b"}


def sent(step, prompt, **inputs):
    plain = answered(step, [1], prompt=[prompt])
    return replace(plain, requests=[replace(plain.requests[0], **inputs)])


def contrasted(judge, calls, passing=()):
    """The findings, and the questions beyond the calls' own. The reference refuses those unless they are `passing`."""
    asked = []

    def scorer(questions):
        asked.extend(questions[len(calls) :])
        refusal = Score("p", [position({1: -9, 2: 0})])
        own = reference(questions[: len(calls)]).scores
        return Scored("r", own + [own[0] if each in passing else refusal for each in asked])

    return judge.judge(generated(*calls, logprobs=0), trial(reference=scorer)), asked


def question(prompt, **inputs):
    return Question([prompt], [1], [[1]], **inputs)


ADAPTED = [
    sent(lora.ALONE, 4, adapter=FIRST),
    sent(lora.TOGETHER, 1, adapter=FIRST),
    sent(lora.TOGETHER, 2),
    sent(lora.TOGETHER, 3, adapter=SECOND),
]


def test_each_adapters_output_is_also_scored_without_it_and_under_the_other():
    findings, asked = contrasted(Lora(), ADAPTED)
    assert (findings.wrong, findings.unjudged) == (None, None)
    assert asked == [question(3), question(3, adapter=FIRST), question(1, adapter=SECOND), question(1)]


@pytest.mark.parametrize(
    ("passing", "what"),
    [(question(1), "with its adapter ignored"), (question(3, adapter=FIRST), "under the other adapter")],
)
def test_an_adapter_that_is_too_weak_proves_nothing(passing, what):
    findings, _ = contrasted(Lora(), ADAPTED, [passing])
    assert findings.unjudged == unproved(f"the output would also have passed {what}, so it shows nothing")


def test_the_first_output_for_each_medium_is_also_scored_with_the_other():
    red, blue = Medium("image", 0), Medium("image", 1)
    calls = [sent("s", 1), sent("s", 2, medium=red), sent("s", 3, medium=blue), sent("t", 4, medium=blue)]
    findings, asked = contrasted(Image(), calls)
    assert (findings.wrong, findings.unjudged) == (None, None)
    assert asked == [question(3, medium=red), question(2, medium=blue)]
