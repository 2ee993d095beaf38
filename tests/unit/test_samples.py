"""Generated text that is wrong on its face."""

import math
from dataclasses import replace

import pytest

from harness.child.protocol.helpers import Question
from harness.run.judges.samples import Malformed, Sample, samples
from tests.unit.builders import call, generated


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (call(outputs=0), "1 requests gave 0 outputs"),
        (call(prompt=[8]), "an output is not one completion of its own request's prompt"),
        (call(tokens=[]), "a prompt of 1 tokens gave 0 new tokens, not 2"),
        (call(tokens=[1, 2, 3]), "a prompt of 1 tokens gave 3 new tokens, not 2"),
        (call(tokens=[1, 10]), "the token id 10 is outside the vocabulary"),
        (call(tokens=[1, -1]), "the token id -1 is outside the vocabulary"),
        (call(rows=[[(1, -1), (10, -2)]] * 2), "the token id 10 is outside the vocabulary"),
        (call(rows=[[(1, -1)], [(2, -1)]]), "a generated token came without its logprobs"),
        (call(rows=[[(1, -1), (2, -math.inf)]] * 2), "a logprob is not finite: [-1, -inf]"),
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


@pytest.mark.parametrize("count", [0, 2])
def test_a_request_has_one_completion(count):
    (output,) = call().outputs
    with pytest.raises(Malformed, match="not one completion"):
        samples(generated(replace(call(), outputs=[replace(output, completions=output.completions * count)])))


def test_healthy_output_may_have_the_first_token_id_and_a_near_tie():
    rows = [{0: -0.001, 9: 0.0}, {9: -1.0, 3: -2.0}]
    (sample,) = samples(generated(call(tokens=[0, 9], rows=[list(row.items()) for row in rows])))
    assert sample == Sample("s", [7], [0, 9], rows)
    assert sample.question() == Question([7], [0, 9], [[0, 9], [3, 9]])


@pytest.mark.parametrize(("logprobs", "rows"), [(None, []), (0, [[(1, -1)], [(2, -1)]])])
def test_without_other_logprobs_only_the_tokens_are_asked_about(logprobs, rows):
    (sample,) = samples(generated(call(rows=rows), logprobs=logprobs))
    assert sample.question() == Question([7], [1, 2], [[1], [2]])


def test_no_token_is_dropped_from_a_question():
    with pytest.raises(ValueError, match="shorter"):
        Sample("s", [7], [1, 2], [{1: -1}]).question()
