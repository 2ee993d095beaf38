"""Sends chats whose answers are forced with a grammar, so that the server's parsers can be tested on any model.

A step is a named group of requests, under which a failure is reported. `judge_forced_chats` checks the output.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..exceptions import CannotExercise
from ..protocol.requests import Request
from .engine import Engine

FREE = "a free request"
QUESTION = "When does the tide turn?"
PLAIN_TEMPLATE = "{% for message in messages %}{{ message.content }}\n{% endfor %}"
BIASES = (25, 25, 50, 75, 100)
"""By the number of a token's characters."""
PROMPT_ROOM = 400
"""A chat template may write the tools into the prompt, which then has about so many tokens."""


def send_forced_chats(engine: Engine, texts: Mapping[str, str], seed: int, **fields: Any) -> None:
    """Force each step's text three times: past every parser, as a chat, and as a streamed chat.

    `fields` are further fields of the chats' bodies, such as `tools`.
    """
    tokenizer, prompts = engine.tokenizer(), engine.prompts(seed + 11)
    if not tokenizer.chat_template:
        fields["chat_template"] = PLAIN_TEMPLATE
    if (needed := max(map(len, texts.values())) + PROMPT_ROOM) > engine.configuration.max_model_len:
        raise CannotExercise(f"the forced chats need a max_model_len of at least {needed}")
    if engine.configuration.drafts:
        raise CannotExercise("forcing a text takes logit_bias, which vLLM refuses under speculative decoding")
    engine.generate(FREE, [prompts.short(8)])
    for step, text in texts.items():
        forcing: dict[str, Any] = {"structured_outputs": {"choice": [text]}, "ignore_eos": False, "logprobs": None}
        # The grammar would also let the model spell a marker such as `<think>` in pieces, and some parsers need its
        # token. So the text's usual tokens get a bias, and the longer of two gets more.
        lengths = {token: len(tokenizer.decode([token])) for token in tokenizer.encode(text, add_special_tokens=False)}
        forcing["logit_bias"] = {str(token): BIASES[min(length, len(BIASES) - 1)] for token, length in lengths.items()}
        # The model may spell the text one character at a time, and then needs a token to end it.
        new_tokens = len(text) + 2
        unparsed = prompts.short(new_tokens, **forcing, skip_special_tokens=False)
        chat = Request([], new_tokens, {**forcing, **fields}, chat=QUESTION)
        engine.generate(step, [unparsed, chat, replace(chat, stream=True)])
