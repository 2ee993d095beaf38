"""Each generated token against the reference's scores."""

import math

import pytest

from harness.run.judges.samples import samples
from harness.run.judges.tokens import weigh
from harness.run.references.protocol import ReferenceFailed, Scored
from tests.unit.builders import call, generated, score

LIMITS = {"max_gap": 1, "max_request_gap": 1.5, "max_logprob_error": 2, "mean_logprob_error": 0.5}


@pytest.mark.parametrize(
    ("scored", "words"),
    [
        (score(0.2, 0.1, 0.1), None),
        (score(gap=1.1), "a token is 1.1 nats below the reference's best, and the limit is 1"),
        (score(gap=0.8), "a request's tokens are 1.6 nats below the reference's best in all, and the limit is 1.5"),
        (score(other_error=2.1), "a logprob is 2.1 nats from the reference's, and the limit is 2"),
        (score(0, 0.6, 0.6), "the logprobs are 0.6 nats from the reference's on average, and the limit is 0.5"),
    ],
)
def test_each_bound_fires_by_itself(scored, words):
    judgement, cause = weigh(samples(generated(call())), [scored], LIMITS, "r")
    assert (cause and cause.message, judgement.wrong_steps) == ((f"s: {words}", ["s"]) if words else (None, []))


@pytest.mark.parametrize("scored", [score(gap=math.nan), score(other_error=math.nan), score(other_error=math.inf)])
def test_a_reference_that_gives_nan_has_judged_nothing(scored):
    with pytest.raises(ReferenceFailed, match="not finite"):
        Scored("r", [score(), scored])
