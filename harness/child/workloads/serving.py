"""What only the OpenAI server does: chat, streams, and a client that hangs up."""

from __future__ import annotations

import dataclasses
import time
from dataclasses import dataclass

from ..protocol.actions import Abandon
from ..protocol.engine import Step
from ..protocol.requests import Request
from .engine import Engine, Generated
from .prompts import Prompts

CHAT = "chat"
STREAMS = "concurrent streams"
ABORT = "aborted request"
ABANDONED_TOKENS = 900
FOLLOWING_TOKENS = 8
_QUESTIONS = ("Name three rivers.", "What is a compiler for?")
_HANGING_UP_SECONDS = 0.3
"""For the server to notice, before the next request shows what the engine is still at."""


@dataclass(frozen=True)
class Served:
    generated: Generated
    decoded: list[str]
    """The tokens of each stream, as the tokenizer itself spells it."""
    since_abort: list[Step] | None
    """Every step from the abandoned request's first to the last of the one that followed it."""


def run(engine: Engine, seed: int) -> Served:
    prompts, tokenizer = engine.prompts(seed + 7), engine.tokenizer()
    streams = [dataclasses.replace(prompts.short(24), stream=True) for _ in range(4)]
    calls, not_run = [(STREAMS, streams)], {}
    if tokenizer.chat_template:
        calls.append((CHAT, [_chat(engine, text, stream=bool(number)) for number, text in enumerate(_QUESTIONS)]))
    else:
        not_run[CHAT] = "the model has no chat template"
    generated = engine.generate(calls)
    since_abort = None
    if prompts.context > ABANDONED_TOKENS:
        following, since_abort = _abort(engine, prompts)
        generated.calls.extend(following.calls)
    if since_abort is None:
        not_run[ABORT] = (
            f"it needs a context of over {ABANDONED_TOKENS} tokens, and one engine whose steps can be watched"
        )
    streamed = [each.tokens for output in generated.calls[0].outputs for each in output.completions]
    decoded = [
        tokenizer.decode(each, skip_special_tokens=True, clean_up_tokenization_spaces=False) for each in streamed
    ]
    return Served(dataclasses.replace(generated, not_run=not_run), decoded, since_abort)


def _chat(engine: Engine, question: str, stream: bool) -> Request:
    tokenizer = engine.tokenizer()
    messages = [{"role": "user", "content": question}]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return Request(tokenizer.encode(text, add_special_tokens=False), 12, chat=question, stream=stream)


def _abort(engine: Engine, prompts: Prompts) -> tuple[Generated, list[Step] | None]:
    before = [worker.activity.steps for worker in engine.driver.read_back()]
    engine.perform(Abandon(ABORT, dataclasses.replace(prompts.cut(3, ABANDONED_TOKENS), stream=True)))
    time.sleep(_HANGING_UP_SECONDS)
    following = engine.generate([(ABORT, [prompts.cut(3, FOLLOWING_TOKENS)])])
    after = [worker.activity.steps for worker in engine.driver.read_back()]
    new = [None if old is None or now is None else now[len(old) :] for old, now in zip(before, after)]
    # Data-parallel ranks may each have taken one of the two, and then no step shows them together.
    return following, new[0] if all(steps == new[0] for steps in new) else None
