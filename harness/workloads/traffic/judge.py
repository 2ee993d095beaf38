"""Judges the requests whose tokens `judge_tokens` cannot: random draws, masked requests and those with a grammar.

A sample is one generated sequence. Its score has the logprobs of the reference, a trusted model, for those tokens. The
margin is how far rounding may move one logit against another.
"""

from __future__ import annotations

import functools
import operator

from harness import Findings, Sample, Score, ScoredSamples, Transcript, Trial, judge_tokens


def judge_traffic(transcript: Transcript, trial: Trial) -> Findings:
    return judge_tokens(transcript, trial, rules=_judge_kinds)


def _judge_kinds(scored: ScoredSamples) -> Findings:
    for sample, score in scored.pairs:
        if sample.is_greedy:
            continue
        if problem := _problem(sample, score, scored):
            return Findings.wrong_output(problem, sample.step, request=sample.index, judge=judge_traffic)
    return Findings()


def _problem(sample: Sample, score: Score, scored: ScoredSamples) -> str | None:
    sampling = sample.request.sampling
    if grammar := sampling.get("structured_outputs"):
        is_cut_short = sample.finish_reason == "length"
        fits = any(each.startswith(sample.text) if is_cut_short else each == sample.text for each in grammar["choice"])
        return None if fits else f"{sample.text!r} is none of the choices that were asked for"
    allowed = sampling.get("allowed_token_ids")
    if allowed and not set(sample.tokens) <= set(allowed):
        return "a token is not among the request's allowed_token_ids"
    gap = 0.0
    for token, position in zip(sample.tokens, score.positions):
        rivals = {each: logprob for each, logprob in position.logprobs if not allowed or each in allowed}
        # A masked request is greedy, so it may take only the best of its tokens.
        worst_allowed = sorted(rivals.values(), reverse=True)[: sampling.get("top_k", 1)][-1]
        gap = max(gap, worst_allowed - rivals[token])
    margin = scored.margin(sample, score, functools.partial(operator.le, gap))
    what = "the best allowed token" if allowed else "the tokens that top_k allows"
    return f"a token is {gap:.3g} nats below {what}, and the limit is {margin:g}" if gap > margin else None
