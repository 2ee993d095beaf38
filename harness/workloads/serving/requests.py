"""Sends streams and chats to the server, and disconnects in the middle of a request.

The first argument of `engine.generate` names a step, under which a failure is reported. `prompts.short(n)` is a request
with a short prompt and n new tokens. `prompts.cut(m, n)` is a request with m prompt tokens and n new tokens.
`steps_not_run` reports what could not be verified, with the reason. The number added to `seed` gives other prompts than
other workloads get.
"""

from __future__ import annotations

from dataclasses import replace

from harness import Engine, Request, Transcript

STREAMS = "concurrent streams"
CHAT = "chat"
ABORT = "aborted request"
QUESTIONS = ("Name three rivers.", "What is a compiler for?")
ABORTED_TOKENS = 900
MIN_ABORTED_TOKENS = 400
"""A fast engine could get halfway through a shorter request before the abort reaches it."""


def run(engine: Engine, seed: int) -> Transcript:
    prompts = engine.prompts(seed + 7)
    engine.generate(STREAMS, [replace(prompts.short(24), stream=True) for _ in range(4)])
    # A model without a chat template cannot be used for chat at all.
    if engine.tokenizer().chat_template:
        engine.generate(CHAT, [_chat(engine, QUESTIONS[0], stream=False), _chat(engine, QUESTIONS[1], stream=True)])
    aborted = replace(prompts.cut(3, ABORTED_TOKENS), stream=True)
    if aborted.new_tokens >= MIN_ABORTED_TOKENS:
        engine.abort(ABORT, [aborted])
        engine.generate(ABORT, [prompts.cut(3, 8)])
    else:
        engine.transcript.steps_not_run[ABORT] = f"it needs a context of over {MIN_ABORTED_TOKENS} tokens"
    return engine.transcript


def _chat(engine: Engine, question: str, stream: bool) -> Request:
    """The request also has the tokens that the model's chat template gives, to compare with the server's prompt."""
    tokenizer = engine.tokenizer()
    messages = [{"role": "user", "content": question}]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return Request(tokenizer.encode(text, add_special_tokens=False), 12, chat=question, stream=stream)
