"""A pooling model's vectors against the reference's."""

import math

import pytest
from harness.child.workloads.pooling import Pooled, Vectors
from harness.child.workloads.replay import Replayed
from harness.run.check import Check
from harness.run.judges.pooling import Pooling

from harness.child.protocol.reference import PoolingQuestions
from harness.child.protocol.requests import Pooling as Sent
from harness.judging.findings import Findings
from harness.results.record import Judgement
from tests.unit.builders import trial
from tests.unit.fixed_model import unproved, wrong

ALONE, BATCH = [[1, 0]], [[1, 0], [0, 1]]
SENT = [Sent("embed", ["a"]), Sent("embed", ["a", "b"])]


def judged(alone=ALONE, batch=BATCH, expected=(ALONE, BATCH), pool=None, limit=None, engine=None, **config):
    output = Vectors([Pooled("alone", SENT[0], alone), Pooled("batch", SENT[1], batch)], "CLS")
    settings = {"judge": {"max_vector_error": limit}, "engine": engine or {}}
    return Pooling().judge(output, trial(pool=pool or (lambda _: expected), settings=settings, config=config))


def test_vectors_within_the_limit_are_right():
    assert judged(batch=[[1, 0], [0.00123456, 1]]) == Findings(
        judgement=Judgement(
            reference="transformers float32",
            requests=3,
            measured={"max_vector_error": 0.0012},
            tolerances={"max_vector_error": 0.002},
        )
    )


def test_the_first_wrong_step_is_the_cause_and_all_are_listed():
    findings = judged([[1, 0.12345]], BATCH[::-1])
    assert findings.wrong == wrong("alone", "a vector is 0.123 from the reference's, and the limit is 0.002")
    assert findings.judgement.wrong_steps == ["alone", "batch"]
    assert findings.judgement.measured == {"max_vector_error": 1.4142}


@pytest.mark.parametrize(("off", "steps"), [(0.25, []), (0.26, ["batch"])])
def test_a_vector_right_on_the_limit_is_right(off, steps):
    assert judged(batch=[[1, 0], [off, 1]], limit=0.25).judgement.wrong_steps == steps


@pytest.mark.parametrize("batch", [[], [[1, 0]], [[1, 0], [0, 1, 0]], [[1, 0], [math.nan, 1]], [[1, 0], [0, math.inf]]])
def test_a_vector_that_is_wrong_on_its_face(batch):
    findings = judged(batch=batch)
    said = "a vector is missing, has the wrong length, or has a number that is not finite"
    assert (findings.wrong, findings.judgement.measured) == (wrong("batch", said), {})


@pytest.mark.parametrize(("true", "given", "error"), [(-8, -10, 0.25), (1.5, 3, 1), (0.25, 0.5, 0.25)])
def test_the_error_is_relative_only_for_a_vector_longer_than_one(true, given, error):
    findings = judged([[given]], [[0], [1]], expected=([[true]], [[0], [1]]))
    assert findings.judgement.measured == {"max_vector_error": error}


@pytest.mark.parametrize(("apart", "is_proved"), [(0.5, False), (0.51, True)])
def test_texts_whose_vectors_one_constant_would_fit_prove_nothing(apart, is_proved):
    close = [[0]], [[0], [apart]]
    said = "the model gives much the same for every text, so one constant would pass"
    assert judged(*close, expected=close, limit=0.25).unjudged == (None if is_proved else unproved(said))


def test_no_call_goes_unscored():
    with pytest.raises(ValueError, match="shorter"):
        judged(expected=[ALONE])


@pytest.mark.parametrize(
    ("given", "limit", "weaker"),
    [
        ({"dtype": "float16"}, 0.02, None),
        ({"dtype": "bfloat16"}, 0.1, None),
        ({"quantization": "fp8"}, 0.25, "quantised, so the tolerances are wide"),
        ({"limit": 0.001}, 0.001, None),
        ({"limit": 0.003}, 0.003, "the matrix loosens max_vector_error"),
    ],
)
def test_the_limit_follows_the_precision_or_the_matrix(given, limit, weaker):
    judgement = judged(**given).judgement
    assert (judgement.tolerances, judgement.weaker) == ({"max_vector_error": limit}, weaker)


@pytest.mark.parametrize(
    ("config", "method"),
    [(None, None), ({}, None), ({"seq_pooling_type": "MEAN"}, "MEAN"), ({"pooling_type": "LAST"}, "LAST")],
)
def test_the_reference_hears_the_cases_way_to_pool_apart_from_the_engines(config, method):
    asked = []
    judged(pool=lambda questions: asked.append(questions) or [ALONE, BATCH], engine={"pooler_config": config})
    assert asked == [PoolingQuestions(SENT, method, "CLS")]


def test_a_script_gets_the_worst_text_of_the_first_wrong_step_and_a_replay_the_same_judge():
    check = judged(batch=[[1, 0.01], [0.5, 1]], expected=(ALONE, [[1, 0], [0.1234567, 0]])).check
    shown = Check(
        "check_vector(results[{}], {}, limit={})", (1, [0.12346, 0], 0.002), 1, excess=pytest.approx(534.3, 1e-3)
    )
    assert check == shown
    replayed = Replayed(None, Vectors([Pooled("alone", SENT[0], [[0, 1]])], "CLS"))
    assert check.again(replayed, trial(pool=lambda _: [ALONE])).wrong.step == "alone"
