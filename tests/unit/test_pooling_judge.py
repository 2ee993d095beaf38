"""A pooling model's vectors against the reference's."""

import math

import pytest

from harness.child.protocol.reference import PoolingQuestions
from harness.child.protocol.requests import Pooling
from harness.child.protocol.transcript import PoolingBatch, Transcript
from harness.judging.findings import Findings
from harness.workloads.pooling import PoolingWorkload
from tests.unit.builders import trial, worker
from tests.unit.fixed_model import wrong

ALONE, BATCH = [[1, 0]], [[1, 0], [0, 1]]
SENT = [Pooling("embed", ["a"]), Pooling("embed", ["a", "b"])]


def pooled(alone=ALONE, batch=BATCH):
    return Transcript(pooling_batches=[PoolingBatch("alone", SENT[0], alone), PoolingBatch("batch", SENT[1], batch)])


def judged(alone=ALONE, batch=BATCH, expected=(ALONE, BATCH), pool=None, limit=None, engine=None, **config):
    settings = {"judge": {"max_vector_error": limit}, "engine": engine or {}}
    given = trial(
        worker(loaded={"dtype": "float32"}),
        pool=pool or (lambda _: expected),
        settings=settings,
        config=config,
        pooling_method="CLS",
    )
    return PoolingWorkload().judge(pooled(alone, batch), given)


def test_vectors_within_the_limit_are_right():
    assert judged(batch=[[1, 0], [0.00123456, 1]]) == Findings(
        judgement={
            "reference": "transformers float32",
            "weaker": None,
            "requests": 3,
            "measured": {"max_vector_error": 0.0012},
            "tolerances": {"max_vector_error": 0.002},
            "wrong_steps": [],
        }
    )


def test_the_first_wrong_step_is_the_cause_and_all_are_listed():
    findings = judged([[1, 0.12345]], BATCH[::-1])
    said = "a vector is 0.123 from the reference's, and the limit is 0.002"
    assert findings.wrong == wrong("alone", said, request=0, ratio_to_limit=pytest.approx(61.725))
    assert findings.judgement["wrong_steps"] == ["alone", "batch"]
    assert findings.judgement["measured"] == {"max_vector_error": 1.4142}


@pytest.mark.parametrize(("off", "steps"), [(0.25, []), (0.26, ["batch"])])
def test_a_vector_right_on_the_limit_is_right(off, steps):
    assert judged(batch=[[1, 0], [off, 1]], limit=0.25).judgement["wrong_steps"] == steps


@pytest.mark.parametrize("batch", [[], [[1, 0]], [[1, 0], [0, 1, 0]], [[1, 0], [math.nan, 1]], [[1, 0], [0, math.inf]]])
def test_a_vector_that_is_wrong_on_its_face(batch):
    findings = judged(batch=batch)
    said = "a vector is missing, has the wrong length, or has a number that is not finite"
    assert (findings.wrong.message, findings.judgement["measured"]) == (f"batch: {said}", {})


@pytest.mark.parametrize(("true", "given", "error"), [(-8, -10, 0.25), (1.5, 3, 1), (0.25, 0.5, 0.25)])
def test_the_error_is_relative_only_for_a_vector_longer_than_one(true, given, error):
    findings = judged([[given]], [[0], [1]], expected=([[true]], [[0], [1]]))
    assert findings.judgement["measured"] == {"max_vector_error": error}


@pytest.mark.parametrize(("apart", "is_proved"), [(0.5, False), (0.51, True)])
def test_texts_whose_vectors_one_constant_would_fit_prove_nothing(apart, is_proved):
    close = [[0]], [[0], [apart]]
    said = "the model gives much the same for every text, so one constant would pass"
    assert judged(*close, expected=close, limit=0.25).no_proof == (None if is_proved else said)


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
    assert (judgement["tolerances"], judgement["weaker"]) == ({"max_vector_error": limit}, weaker)


@pytest.mark.parametrize(
    ("config", "method"),
    [(None, None), ({}, None), ({"seq_pooling_type": "MEAN"}, "MEAN"), ({"pooling_type": "LAST"}, "LAST")],
)
def test_the_reference_hears_the_cases_way_to_pool_apart_from_the_engines(config, method):
    asked = []
    judged(pool=lambda questions: asked.append(questions) or [ALONE, BATCH], engine={"pooler_config": config})
    assert asked == [PoolingQuestions(SENT, method, "CLS")]


def test_the_worst_text_of_the_wrong_step_is_named_and_that_step_alone_shows_it_again():
    batch, expected = [[1, 0.01], [0.5, 1]], [[1, 0], [0.1234567, 0]]
    found = judged(batch=batch, expected=(ALONE, expected)).wrong
    assert (found.step, found.request, found.ratio_to_limit) == ("batch", 1, pytest.approx(534.3, 1e-3))
    alone = pooled(batch=batch).of_step("batch")
    assert PoolingWorkload().judge(alone, trial(pool=lambda _: [expected])).wrong == found


@pytest.mark.parametrize(
    ("off", "limit", "precision"),
    [(0.002, None, None), (0.02, None, "float16"), (0.1, None, "bfloat16"), (0.11, None, None), (0.02, 0.01, None)],
)
def test_where_the_data_type_is_unread_the_error_of_a_coarser_one_is_a_fallback(off, limit, precision):
    given = trial(pool=lambda _: (ALONE, BATCH), settings={"judge": {"max_vector_error": limit}})
    findings = PoolingWorkload().judge(pooled(batch=[[1, 0], [off, 1]]), given)
    assert [f"those of {precision}," in line for line in findings.fallbacks] == [True] * bool(precision)
    assert bool(findings.wrong) == (off > 0.002 and not precision)
