"""Uses an eager vLLM engine as the reference, the trusted model with which the engine under test is compared.

A `Question` has a prompt and the tokens that the engine under test generated. Its `Score` has the reference's logprobs
at each of those tokens. One prefill with prompt logprobs scores a whole sequence.
"""

from __future__ import annotations

from typing import Any

from ..drivers.protocol import Driver
from ..protocol.reference import REFERENCE_TOP_LOGPROBS, Position, Question, Questions, Score, Scores
from ..protocol.requests import Request
from ..workload_api import Engine
from .language import score_with_texts


def run(engine: Engine, options: Questions) -> Scores:
    """Score each question. The harness calls this on the eager engine, in place of a test's usual requests."""
    return Scores([score_on_engine(engine.driver, engine.tokenizer(), question) for question in options.questions])


def score_on_engine(driver: Driver, tokenizer: Any, question: Question) -> Score:
    sampling = {"prompt_logprobs": REFERENCE_TOP_LOGPROBS}
    whole = Request(question.prompt + question.tokens, new_tokens=1, sampling=sampling, adapter=question.adapter)
    (output,) = driver.generate([whole], None)
    positions = []
    for token, logprobs in zip(question.tokens, output.prompt_logprobs[len(question.prompt) - 1 :]):
        best, best_logprob = max(logprobs, key=lambda pair: pair[1])
        positions.append(Position(best_logprob, logprobs, tokenizer.decode([token]), tokenizer.decode([best])))
    return score_with_texts(tokenizer, question, positions)
