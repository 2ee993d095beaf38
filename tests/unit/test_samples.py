"""Generated text that is wrong on its face."""

import math

import pytest

from harness.run.judges.samples import Malformed, samples
from tests.unit.builders import call, generated


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (call(outputs=0), "1 requests gave 0 outputs"),
        (call(prompt=[8]), "an output is not one completion of its own request's prompt"),
        (call(tokens=[]), "a prompt of 1 tokens gave 0 new tokens, not 2"),
        (call(tokens=[1, 2, 3]), "a prompt of 1 tokens gave 3 new tokens, not 2"),
        (call(tokens=[1, 10]), "the token id 10 is outside the vocabulary"),
        (call(rows=[]), "2 tokens came with 0 logprobs"),
        (call(rows=[[(3, -1), (4, -2)]] * 2), "a generated token came without its logprobs"),
        (call(rows=[[(1, math.nan), (2, -2)]] * 2), "a logprob is not finite: [nan, -2]"),
        (
            call(rows=[[(1, -1), (2, -2)]] * 2),
            "greedy decoding chose a token that the engine's own logprobs do not put first",
        ),
    ],
)
def test_output_that_is_wrong_on_its_face(wrong, words):
    with pytest.raises(Malformed) as caught:
        samples(generated(call("healthy"), wrong))
    assert (caught.value.step, str(caught.value)) == ("s", f"s: {words}")
