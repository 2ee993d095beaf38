"""A judge gets only a complete and finite answer from the reference. Any other answer would pass wrong output."""

import math
from types import SimpleNamespace

import pytest

from harness.child.protocol.reference import PoolingQuestions, Question, Score
from harness.child.protocol.requests import Pooling
from harness.judging.failure import ReferenceFailed
from harness.judging.reference import ReferenceScores
from harness.matrix.schema.settings import Settings
from harness.models import FetchedModels
from harness.run.process.clock import Clock
from harness.run.references.choice import CaseReference
from tests.unit.builders import score

QUESTIONS = [Question([7], [1, 2], [[1], [2]])] * 2
POOLINGS = PoolingQuestions([Pooling("embed", ["a"]), Pooling("embed", ["a", "b"])], None, None)


def answering(answer, reference="transformers"):
    """A case's reference, behind which Transformers and the eager engine both give this answer."""
    plan = SimpleNamespace(settings=Settings(judge={"reference": reference}))
    context = SimpleNamespace(models=FetchedModels({"model": "m"}), plan=plan, clock=Clock())
    source = SimpleNamespace(score=lambda *_, **__: ReferenceScores("r", answer), pool=lambda *_: answer)
    return CaseReference(context, source, source)


def test_a_sound_answer_is_passed_on():
    assert answering([score()] * 2).score(QUESTIONS).scores == [score()] * 2
    assert answering([[[1]], [[1], [2]]]).pool(POOLINGS) == [[[1]], [[1], [2]]]


@pytest.mark.parametrize("reference", ["transformers", "eager"])
@pytest.mark.parametrize(
    ("second", "words"),
    [
        ([score(gap=math.nan)], "not finite"),
        ([score(other_error=math.nan)], "not finite"),
        ([score(other_error=math.inf)], "not finite"),
        ([], r"asked about \[2, 2\] tokens or texts, and answered for \[2\]"),
        ([Score("p", score().positions[:1])], r"answered for \[2, 1\]"),
    ],
)
def test_scores_that_are_missing_or_not_finite_have_judged_nothing(reference, second, words):
    with pytest.raises(ReferenceFailed, match=words):
        answering([score(), *second], reference).score(QUESTIONS)


@pytest.mark.parametrize(
    ("second", "words"), [([[[1], [math.nan]]], "not finite"), ([], "answered for"), ([[[1]]], "answered for")]
)
def test_vectors_that_are_missing_or_not_finite_have_judged_nothing(second, words):
    with pytest.raises(ReferenceFailed, match=words):
        answering([[[1]], *second]).pool(POOLINGS)
