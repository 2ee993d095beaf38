"""Tests the penalties and `logit_bias`, by applying them to the reference's logits.

A sample is one generated sequence. Its score has the logprobs of the reference, a trusted model, for those tokens. A
gap is how far a token's logit is below the best one, and the margin is the gap that rounding can explain. A position's
`log_total` turns a logprob into a logit. `steps_not_run` reports what could not be verified, with the reason.
"""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from harness import Findings, Position, Sample, Score, ScoredSamples

ADJUSTMENTS = ("presence_penalty", "frequency_penalty", "repetition_penalty", "logit_bias")


def judge_penalties(scored: ScoredSamples) -> Findings:
    """Each token of a greedy request must be the best one, once its request's penalty or bias is applied."""
    findings = Findings()
    unproven = dict.fromkeys(ADJUSTMENTS, "it changed no choice of this model's by more than rounding")
    for sample, score in scored.pairs:
        name = next((name for name in ADJUSTMENTS if name in sample.request.sampling), None)
        if name is None or sample.request.sampling.keys() & {"min_tokens", "bad_words"}:
            continue
        if name == "repetition_penalty" and score.positions[0].log_total is None:
            unproven[name] = "it works on logits, which this reference does not give"
            continue
        gap, gap_if_ignored = map(max, zip(*adjusted_gaps(sample, score)))
        margin = scored.margin(sample, score, functools.partial(operator.le, gap))
        if gap > margin:
            message = f"with {name}={sample.request.sampling[name]}, a token is {gap:.3g} nats below the best"
            details = {"request": sample.index, "ratio_to_limit": gap / margin}
            findings |= Findings.wrong_output(f"{message}, and the limit is {margin:g}", sample.step, **details)
        if gap_if_ignored > max(margin, scored.usual_margin):
            unproven.pop(name, None)
    return findings | Findings(steps_not_run=unproven)


def adjusted_gaps(sample: Sample, score: Score) -> Iterator[tuple[float, float]]:
    """At each position, how far two tokens are below the best one after the adjustment.

    The first is the token that the engine chose. The second is the token that it would have chosen by ignoring the
    adjustment, which shows whether the adjustment made any difference.
    """
    parameters = sample.request.sampling
    # The repetition penalty scales the logits, and their rounding errors with them.
    scale = max(parameters.get("repetition_penalty", 1), 1 / parameters.get("repetition_penalty", 1))
    for index, (token, position) in enumerate(zip(sample.tokens, score.positions)):
        adjusted = _adjusted_logits(position, parameters, sample.prompt, sample.tokens[:index])
        unadjusted_best = max(position.logprobs, key=lambda pair: pair[1])[0]
        best = max(adjusted.values())
        yield (best - adjusted[token]) / scale, (best - adjusted[unadjusted_best]) / scale


def _adjusted_logits(
    position: Position, parameters: Mapping[str, Any], prompt: list[int], earlier: list[int]
) -> dict[int, float]:
    """Apply the bias and then each penalty, in the order that vLLM's `Sampler` documents."""
    counts, seen = Counter(earlier), {*prompt, *earlier}
    repetition = parameters.get("repetition_penalty", 1)
    logits = {}
    for token, logprob in position.logprobs:
        logit = logprob + (position.log_total or 0) + parameters.get("logit_bias", {}).get(str(token), 0)
        if token in seen:
            logit = logit / repetition if logit > 0 else logit * repetition
        logit -= parameters.get("frequency_penalty", 0) * counts[token]
        logits[token] = logit - parameters.get("presence_penalty", 0) * (token in counts)
    return logits
