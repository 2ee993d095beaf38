"""Serves as the eager reference: the answers that `jobs/reference.py` gives, from one prefill of each sequence."""

from __future__ import annotations

from ..protocol.helpers import Position, Questions, Score, Scores
from .engine import Engine
from .text import logprob_pairs

TOP_LOGPROBS = 20


def run(engine: Engine, options: Questions) -> Scores:
    from vllm import SamplingParams

    decode = engine.tokenizer().decode
    params = SamplingParams(temperature=0, max_tokens=1, prompt_logprobs=TOP_LOGPROBS)
    scores = []
    for question in options.questions:
        whole = {"prompt_token_ids": question.prompt + question.tokens}
        rows = engine.llm.generate(whole, params, use_tqdm=False)[0].prompt_logprobs
        positions = []
        for token, row in zip(question.tokens, rows[len(question.prompt) :]):
            logprobs = logprob_pairs(row)
            best, best_logprob = max(logprobs, key=lambda pair: pair[1])
            positions.append(Position(best_logprob, logprobs, decode([token]), decode([best])))
        scores.append(Score(decode(question.prompt[-24:]), positions))
    return Scores(scores)
