"""The server's command line, the bodies of its requests, and its answers as outputs."""

import pytest

from harness.child.drivers.server import bodies, command
from harness.child.protocol.requests import Adapter, Completion, Output, Request

KNOWN = {"--enforce-eager", "--no-enforce-eager", "--disable-log-stats"}
COMMON = {
    "temperature": 0,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "repetition_penalty": 1,
    "ignore_eos": True,
    "max_tokens": 4,
    "return_token_ids": True,
    "return_tokens_as_token_ids": True,
    "stream": False,
    "model": "m",
}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"max_model_len": 64, "dtype": "float32"}, ["--max-model-len", "64", "--dtype", "float32"]),
        ({"seed": 0, "max_loras": 1}, ["--seed", "0", "--max-loras", "1"]),
        ({"quantization": None}, []),
        ({"enforce_eager": True}, ["--enforce-eager"]),
        ({"enforce_eager": False}, ["--no-enforce-eager"]),
        ({"disable_log_stats": False}, []),
        # The server's parser must get to refuse it.
        ({"misspelt": False}, ["--no-misspelt"]),
        ({"cudagraph_capture_sizes": [1, 2]}, ["--cudagraph-capture-sizes", "1", "2"]),
        ({"hf_overrides": {"a_b": [True, None]}}, ["--hf-overrides", '{"a_b": [true, null]}']),
    ],
)
def test_arguments_become_flags_after_the_model(arguments, words):
    assert command.as_flags({**arguments, "model": "m"}, KNOWN) == ["m", *words]


def test_a_completion_spells_out_all_that_the_models_own_defaults_could_change():
    assert bodies.generation_request(Request([7], 4), 5, "m") == (
        "/v1/completions",
        COMMON | {"logprobs": 5, "prompt": [7]},
    )


def test_a_requests_own_settings_and_adapter_win():
    request = Request([7], 4, {"temperature": 2, "logprobs": None}, Adapter("m", 3), stream=True)
    own = {"temperature": 2, "logprobs": None, "model": "adapter-3", "stream": True, "prompt": [7]}
    assert bodies.generation_request(request, 5, "m")[1] == COMMON | own


@pytest.mark.parametrize(("count", "wanted"), [(5, True), (0, True), (None, False)])
def test_a_chat_sends_its_message_and_never_its_tokens(count, wanted):
    chat = {"messages": [{"role": "user", "content": "Hello"}], "logprobs": wanted, "top_logprobs": count}
    assert bodies.generation_request(Request([7], 4, chat="Hello"), count, "m") == (
        "/v1/chat/completions",
        COMMON | chat,
    )


def test_an_answer_has_its_completions_in_order_and_its_prompts_logprobs():
    first = {
        "index": 0,
        "text": "ab",
        "token_ids": [1, 2],
        "logprobs": {"top_logprobs": [{"token_id:1": -0.5, "token_id:9": -2}, {"token_id:2": -1}]},
        "finish_reason": "length",
        "prompt_token_ids": [7, 8],
        "prompt_logprobs": [None, {"8": {"logprob": -3, "rank": 4}}],
    }
    second = first | {"index": 1, "text": "c", "token_ids": [3], "logprobs": None, "finish_reason": "stop"}
    output = bodies.output_of([{"choices": [second, first], "usage": {"prompt_tokens_details": {"cached_tokens": 16}}}])
    assert (output.prompt, output.cached_tokens, output.prompt_logprobs) == ([7, 8], 16, [[(8, -3)]])
    assert output.completions == [
        Completion([1, 2], [[(1, -0.5), (9, -2)], [(2, -1)]], "ab", "length"),
        Completion([3], [], "c", "stop"),
    ]


def entry(token, logprob, *best):
    return {"token": f"token_id:{token}", "logprob": logprob, "top_logprobs": list(best)}


def test_a_chats_own_token_has_its_logprob_also_outside_the_best():
    logprobs = {"content": [entry(1, -4, entry(9, -0.5))]}
    choice = {"index": 0, "message": {"content": "a"}, "token_ids": [1], "logprobs": logprobs, "finish_reason": "stop"}
    answer = {"choices": [choice], "prompt_token_ids": [7], "usage": {"prompt_tokens_details": None}}
    assert bodies.output_of([answer]) == Output([7], 0, [Completion([1], [[(1, -4), (9, -0.5)]], "a", "stop")])


def test_a_stream_is_joined_and_only_its_chunks_with_tokens_count():
    def chunk(text, token, ending=None):
        logprobs = {"content": [entry(token, -1, entry(token, -1))]}
        choice = {"delta": {"content": text}, "token_ids": [token], "logprobs": logprobs, "finish_reason": ending}
        return {"choices": [{"index": 0, **choice}]}

    role = {"index": 0, "delta": {"role": "assistant", "content": None}, "logprobs": None, "token_ids": None}
    chunks = [{"choices": [role], "prompt_token_ids": [7]}, chunk("a", 1), chunk("b", 2, "length"), {"choices": []}]
    completion = Completion([1, 2], [[(1, -1)], [(2, -1)]], "ab", "length")
    assert bodies.output_of(iter(chunks)) == Output([7], 0, [completion], chunks=2)
