"""Whether a request's settings allow each of its tokens, under the reference and within rounding."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from harness.child.protocol.helpers import Position, Score
from harness.child.protocol.wire import Arguments
from harness.run.judges.samples import Sample

ADJUSTMENTS = ("presence_penalty", "frequency_penalty", "repetition_penalty", "logit_bias")


def outside_its_cut(sample: Sample, score: Score, margin: float) -> Iterator[str]:
    """`margin` is how far rounding may move one logit against another."""
    settings = sample.request.sampling
    for token, position in zip(sample.tokens, score.positions, strict=True):
        own = dict(position.logprobs)[token]
        better = [logprob for _, logprob in position.logprobs if logprob > own + margin]
        if len(better) >= settings.get("top_k", math.inf):
            yield f"{position.text!r} is not among the best {settings['top_k']} tokens"
        if "min_p" in settings and position.best - own - margin > -settings["temperature"] * math.log(
            settings["min_p"]
        ):
            yield f"{position.text!r} has less than {settings['min_p']} of the best token's probability"
        if "top_p" in settings and _least_share(sum(map(math.exp, better)), margin) > settings["top_p"]:
            yield f"{position.text!r} is outside top_p={settings['top_p']}"


def _least_share(share: float, margin: float) -> float:
    """What is left of some tokens' probability if rounding lowers them all against the rest."""
    lowered = share * math.exp(-margin)
    return lowered / (lowered + 1 - share)


def shortfalls(sample: Sample, score: Score) -> Iterator[tuple[float, float]]:
    """For a greedy request with penalties or a bias, at each position: how far its token is below the best once those
    are applied, and how far the model's own best token is. The second shows whether they made any difference."""
    settings = sample.request.sampling
    # The penalty scales the logits, and their rounding with them.
    scale = max(settings.get("repetition_penalty", 1), 1 / settings.get("repetition_penalty", 1))
    for index, (token, position) in enumerate(zip(sample.tokens, score.positions, strict=True)):
        adjusted = _adjusted(position, settings, sample.prompt, sample.tokens[:index])
        unadjusted_best = max(position.logprobs, key=lambda pair: pair[1])[0]
        best = max(adjusted.values())
        yield (best - adjusted[token]) / scale, (best - adjusted[unadjusted_best]) / scale


def _adjusted(position: Position, settings: Arguments, prompt: list[int], earlier: list[int]) -> dict[int, float]:
    """The logits, in the order that vLLM's `Sampler` documents: the bias, and then each penalty."""
    counts, seen = Counter(earlier), {*prompt, *earlier}
    repetition = settings.get("repetition_penalty", 1)
    logits = {}
    for token, logprob in position.logprobs:
        logit = logprob + (position.log_total or 0) + settings.get("logit_bias", {}).get(str(token), 0)
        if token in seen:
            logit = logit / repetition if logit > 0 else logit * repetition
        logit -= settings.get("frequency_penalty", 0) * counts[token]
        logits[token] = logit - settings.get("presence_penalty", 0) * (token in counts)
    return logits
