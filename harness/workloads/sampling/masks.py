"""Tests the parameters that forbid tokens: `allowed_token_ids` and `bad_words`.

A sample is one generated sequence. Its score has the logprobs of the reference, a trusted model, for those tokens. The
margin is how far rounding may move one logit against another.
"""

from __future__ import annotations

import functools
import operator

from harness import Findings, Sample, Score, ScoredSamples

from .requests import BAD_PHRASE


def judge_masks(scored: ScoredSamples) -> Findings:
    findings = Findings()
    for sample, score in scored.pairs:
        if "allowed_token_ids" in sample.request.sampling:
            findings |= _judge_allowed_tokens(sample, score, scored)
        if "bad_words" in sample.request.sampling:
            findings |= _judge_bad_words(sample)
    return findings


def _judge_allowed_tokens(sample: Sample, score: Score, scored: ScoredSamples) -> Findings:
    allowed = sample.request.sampling["allowed_token_ids"]
    if not set(sample.tokens) <= set(allowed):
        return Findings.wrong_output("a token is not among allowed_token_ids", sample.step, request=sample.index)
    if sample.request.sampling.get("temperature"):
        return Findings()
    rows = [dict(position.logprobs) for position in score.positions]
    gap = max(row[each] - row[token] for token, row in zip(sample.tokens, rows) for each in allowed if each in row)
    margin = scored.margin(sample, score, functools.partial(operator.le, gap))
    if gap <= margin:
        return Findings()
    message = f"a token is {gap:.3g} nats below the best of allowed_token_ids, and the limit is {margin:g}"
    return Findings.wrong_output(message, sample.step, request=sample.index, ratio_to_limit=gap / margin)


def _judge_bad_words(sample: Sample) -> Findings:
    """A bias forces one token wherever it may come. The bad word is that token, and the bad phrase is two of them."""
    (forced,) = map(int, sample.request.sampling["logit_bias"])
    expected = [sample.step == BAD_PHRASE and index % 2 == 0 for index in range(len(sample.tokens))]
    if [token == forced for token in sample.tokens] == expected:
        return Findings()
    message = (
        f"with bad_words={sample.request.sampling['bad_words']} and a bias towards it, the text is {sample.text!r}"
    )
    return Findings.wrong_output(message, sample.step, request=sample.index)
