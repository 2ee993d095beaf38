"""Generated text that is wrong on its face."""

import math
from dataclasses import replace

import pytest

from harness.child.protocol.reference import Question
from harness.child.protocol.requests import Adapter, Medium, Request
from harness.judging.samples import Malformed, Sample, samples_of
from tests.unit.builders import batch, model_info, transcript
from tests.unit.fixed_model import answered


def samples(*batches, logprobs=2):
    return samples_of(transcript(*batches), model_info(logprobs))


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (batch(outputs=0), "1 requests gave 0 outputs"),
        (batch(prompt=[8]), "an output does not have its own request's prompt"),
        (batch(prompt=[]), "an output does not have its own request's prompt"),
        (batch(tokens=[1]), "a prompt of 1 tokens gave 1 new tokens, not 2"),
        (batch(tokens=[]), "a prompt of 1 tokens gave 0 new tokens, not 2"),
        (batch(tokens=[1, 2, 3]), "a prompt of 1 tokens gave 3 new tokens, not 2"),
        (batch(tokens=[1, 10]), "the token id 10 is outside the vocabulary"),
        (batch(tokens=[1, -1]), "the token id -1 is outside the vocabulary"),
        (batch(rows=[[(1, -1), (10, -2)]] * 2), "the token id 10 is outside the vocabulary"),
        (batch(rows=[[(1, -1)], [(2, -1)]]), "a generated token came without its logprobs"),
        (batch(rows=[[(1, -1), (2, -math.inf)]] * 2), "a logprob is not finite: [-1, -inf]"),
        (batch(rows=[]), "2 tokens came with 0 logprobs"),
        (batch(rows=[[(3, -1), (4, -2)]] * 2), "a generated token came without its logprobs"),
        (batch(rows=[[(1, math.nan), (2, -2)]] * 2), "a logprob is not finite: [nan, -2]"),
        (
            batch(rows=[[(1, -1), (2, -2)]] * 2),
            "greedy decoding chose a token that the engine's own logprobs do not put first",
        ),
    ],
)
def test_output_that_is_wrong_on_its_face(wrong, words):
    with pytest.raises(Malformed) as caught:
        samples(batch("healthy"), wrong)
    assert (caught.value.step, str(caught.value)) == ("s", words)


@pytest.mark.parametrize("count", [0, 2])
def test_a_request_has_one_completion(count):
    (output,) = batch().outputs
    with pytest.raises(Malformed, match=f"^a request has {count} completions, not 1$"):
        samples(replace(batch(), outputs=[replace(output, completions=output.completions * count)]))


def test_healthy_output_may_have_the_first_token_id_and_a_near_tie():
    rows = [{0: -0.001, 9: 0.0}, {9: -1.0, 3: -2.0}]
    (sample,) = samples(batch(tokens=[0, 9], rows=[list(row.items()) for row in rows]))
    assert sample == Sample("s", Request([7], 2), [7], [0, 9], rows)
    assert sample.question() == Question([7], [0, 9], [[0, 9], [3, 9]])


@pytest.mark.parametrize(("logprobs", "rows"), [(None, []), (0, [[(1, -1)], [(2, -1)]])])
def test_without_other_logprobs_only_the_tokens_are_asked_about(logprobs, rows):
    (sample,) = samples(batch(rows=rows), logprobs=logprobs)
    assert sample.question() == Question([7], [1, 2], [[1], [2]])


def test_a_question_has_the_requests_inputs_and_asks_about_its_biased_tokens():
    adapter, medium = Adapter("m", 0), Medium("image", 0)
    request = Request([7], 1, {"logit_bias": {"5": 100}}, adapter, medium)
    assert Sample("s", request, [7], [1], []).question() == Question([7], [1], [[1, 5]], adapter, medium)


def test_a_chat_takes_the_engines_prompt_but_must_have_one():
    chat = [Request([], 2, chat="Hello")]
    assert samples(replace(batch(prompt=[8, 9]), requests=chat))[0].prompt == [8, 9]
    with pytest.raises(Malformed, match="its own request's prompt"):
        samples(replace(batch(prompt=[]), requests=chat))


def test_each_of_n_completions_is_a_sample():
    found = samples(answered("s", [1], [2], text="a", n=2), logprobs=0)
    request = Request([7], 1, {"n": 2})
    assert found == [
        Sample("s", request, [7], [1], [{1: -0.5}], "a", "length"),
        Sample("s", request, [7], [2], [{2: -1.5}], "a", "length"),
    ]


@pytest.mark.parametrize(
    "setting", [{"stop": ["a"]}, {"stop_token_ids": [1]}, {"structured_outputs": {"regex": "a"}}, {"ignore_eos": False}]
)
def test_a_request_that_may_end_early_has_at_least_one_token(setting):
    def lengths(tokens, sampling):
        return [len(each.tokens) for each in samples(answered("s", tokens, length=3, **sampling), logprobs=0)]

    assert lengths([1], setting) == [1]
    for tokens, sampling in [([], setting), ([1] * 4, setting), ([1], {"temperature": 1}), ([1], {"stop": []})]:
        with pytest.raises(Malformed, match=f"gave {len(tokens)} new tokens, not 3"):
            lengths(tokens, sampling)


def test_a_drawn_token_need_not_be_the_best_and_a_request_may_go_without_logprobs():
    drawn = replace(batch(rows=[[(1, -1), (2, -2)]] * 2), requests=[Request([7], 2, {"temperature": 1})])
    bare = replace(batch(rows=[]), requests=[Request([7], 2, {"logprobs": None})])
    assert [sample.tokens for sample in samples(drawn, bare)] == [[1, 2], [1, 2]]


def with_prompt_logprobs(*rows, count=0):
    plain = answered("s", [1], [2], prompt=[7, 8, 9], n=2, prompt_logprobs=count)
    return replace(plain, outputs=[replace(plain.outputs[0], prompt_logprobs=list(rows))])


def test_a_prompt_with_logprobs_is_a_sample_that_follows_its_first_token():
    _, _, prompt = samples(with_prompt_logprobs([(8, -1)], [(9, -2)]), logprobs=0)
    request = Request([7, 8, 9], 1, {"n": 2, "prompt_logprobs": 0})
    assert prompt == Sample("s", request, [7], [8, 9], [{8: -1}, {9: -2}], is_prompt=True)
    assert not prompt.is_greedy


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (with_prompt_logprobs([(8, -1)]), "2 tokens came with 1 logprobs"),
        (with_prompt_logprobs([(8, -1)], [(9, -2)], count=2), "a generated token came without its logprobs"),
    ],
)
def test_a_prompts_logprobs_can_be_wrong_on_their_face(output, words):
    with pytest.raises(Malformed, match=f"^{words}$"):
        samples(output, logprobs=0)


def test_a_prompts_sound_logprobs_hide_no_flaw_of_its_completion():
    output = with_prompt_logprobs([(8, -1)], [(9, -2)])
    with pytest.raises(Malformed, match="without its logprobs"):
        samples(output)


@pytest.mark.parametrize(
    ("sampling", "is_greedy"),
    [
        ({}, True),
        ({"temperature": 0, "logprobs": None}, True),
        ({"temperature": 0.0, "top_p": 0.5, "min_p": 0.1, "seed": 3, "stop": ["a"], "cache_salt": "s"}, True),
        ({"temperature": 2, "top_k": 1}, True),
        ({"presence_penalty": 0, "frequency_penalty": 0.0, "repetition_penalty": 1.0, "logit_bias": {}}, True),
        ({"temperature": 0.01}, False),
        ({"temperature": 1, "top_k": 2}, False),
        ({"presence_penalty": -1}, False),
        ({"repetition_penalty": 1.1}, False),
        ({"logit_bias": {"4": 1}}, False),
        ({"min_tokens": 1}, False),
        ({"a_vendors_own_parameter": 1}, False),
    ],
)
def test_the_values_of_its_parameters_say_whether_a_request_is_greedy(sampling, is_greedy):
    assert Sample("s", Request([7], 1, sampling), [7], [1], []).is_greedy == is_greedy


def test_a_samples_index_counts_the_requests_of_its_own_step_across_batches():
    assert [each.index for each in samples(batch("a"), batch("b"), batch("a"))] == [0, 0, 1]
