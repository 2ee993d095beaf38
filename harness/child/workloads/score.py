"""Serves as the eager reference: the answers that `jobs/reference.py` gives, from one prefill of each sequence."""

from __future__ import annotations

from ..protocol.helpers import BEST, Position, Question, Questions, Score, Scores
from ..protocol.requests import Request
from .engine import Engine


def run(engine: Engine, options: Questions) -> Scores:
    return Scores([_score(engine, question) for question in options.questions])


def _score(engine: Engine, question: Question) -> Score:
    decode = engine.tokenizer().decode
    whole = Request(question.prompt + question.tokens, 1, {"prompt_logprobs": BEST}, question.adapter)
    (output,) = engine.driver.generate([whole], None)[1]
    positions = []
    for token, logprobs in zip(question.tokens, output.prompt_logprobs[len(question.prompt) - 1 :]):
        best, best_logprob = max(logprobs, key=lambda pair: pair[1])
        positions.append(Position(best_logprob, logprobs, decode([token]), decode([best])))
    return Score(decode(question.prompt[-24:]), positions)
