"""The judge of the `sampling` workload."""

from __future__ import annotations

import functools
import operator
import statistics
from collections.abc import Iterator, Sequence

from harness.child.protocol.helpers import BEST, Score
from harness.child.workloads import sampling
from harness.child.workloads.sampling import Sampled
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.results.record import Values
from harness.run.check import Check
from harness.run.judges import choices, draws, scoring
from harness.run.judges.features import Feature, is_on
from harness.run.judges.protocol import Trial
from harness.run.judges.samples import Sample
from harness.run.judges.scoring import Scoring, wrong_in
from harness.run.judges.tolerances import Bounds

LEAST_REPEATED = 0.5
"""The share of seeded requests that must repeat. In another batch, rounding may tip a draw at a near-tie."""
STOP_TOKENS = 3
# A script takes the distribution from the engine's own logprobs, and so needs as many as the reference gives.
_BY_CHANCE = functools.partial(Check, divisible=False, sampling={"logprobs": BEST})


class Sampling(Feature):
    name = "sampling"
    requests = "sampling"
    output = Sampled
    exercises = ("use_fp64_gumbel",)

    def is_called_for(self, settings: Settings) -> bool:
        # Every request has settings of its own, so that argument's defaults stay unverified.
        return super().is_called_for(settings) or is_on(settings.engine, "override_generation_config")

    def judge(self, output: Sampled, trial: Trial) -> Findings:
        def rules(scored: Scoring) -> Findings:
            endings = _endings(scored, output.before_the_stop)
            found = (*_distributions(scored), *_cuts(scored), *_adjustments(scored), *_seeds(scored), *endings)
            return functools.reduce(operator.or_, found, Findings())

        return scoring.judge(output.generated, trial, rules)


def _distributions(scored: Scoring) -> Iterator[Findings]:
    # Data-parallel ranks get the same requests, and so make the same draws.
    distinct = {tuple(sample.prompt): (sample, score) for sample, score in scored.pairs() if _is_draw(sample)}
    if not distinct:  # A replay of another step.
        return
    distances: Values = {}
    tells_temperatures_apart = False
    for settings in sampling.DISTRIBUTIONS:
        temperature, top_k = settings["temperature"], int(settings.get("top_k", 0))
        pairs = [pair for pair in distinct.values() if pair[0].request.sampling["temperature"] == temperature]
        drawn = [each for sample, score in pairs for each in zip(sample.tokens, score.positions, strict=True)]
        heed = draws.heed(drawn, temperature, top_k)
        if heed < -draws.DECISIVE:
            said = f"the draws at {temperature} are {-heed:.0f} nats likelier with their temperature ignored"
            check = _BY_CHANCE("check_temperature(results, {}, limit={})", (temperature, round(draws.DECISIVE, 1)))
            yield wrong_in(sampling.TEMPERATURE, f"{said}, and the limit is {draws.DECISIVE:.0f}", check)
        tells_temperatures_apart |= heed > draws.DECISIVE
        distance = draws.misfit(drawn, temperature, top_k)
        # Logits that are off by so much on average move about half as much probability, at temperature 1. Heat does
        # not lessen that, since rounding also moves tokens across the cut of `top_k`.
        limit = draws.limit(len(drawn)) + _rounding(pairs, scored.allowance.fixed) / min(temperature, 1) / 2
        fit: Values = {"distance": round(distance, 3), "limit": round(limit, 3), "heed": round(heed, 1)}
        distances[f"temperature {temperature}"] = fit
        if distance > limit:
            said = f"the draws at {temperature} are {distance:.2f} from the reference's distribution"
            check = _BY_CHANCE("check_draws(results, temperature={}, limit={})", (temperature, round(limit, 3)))
            yield wrong_in(sampling.TEMPERATURE, f"{said}, and the limit is {limit:.2f}", check)
    yield Findings(evidence={"draws": distances})
    if not tells_temperatures_apart:
        yield scoring.no_proof("the draws would also have passed with their temperatures ignored, so they show nothing")


def _rounding(pairs: Sequence[tuple[Sample, Score]], limits: Bounds) -> float:
    """How far the drawn tokens' logprobs are from the reference's, on average."""
    errors = [
        abs(row[token] - dict(position.logprobs)[token])
        for sample, score in pairs
        for token, row, position in zip(sample.tokens, sample.logprobs, score.positions, strict=False)
    ]
    return statistics.fmean(errors) if errors else limits["mean_logprob_error"]


def _is_draw(sample: Sample) -> bool:
    return sample.step == sampling.TEMPERATURE and not sample.is_greedy


def _cuts(scored: Scoring) -> Iterator[Findings]:
    for sample, score in scored.pairs():
        if problem := _outside_its_cut(scored, sample, score):
            yield wrong_in(sample.step, problem, _BY_CHANCE("check_cuts(results)"))


def _outside_its_cut(scored: Scoring, sample: Sample, score: Score) -> str | None:
    def problem(margin: float) -> str | None:
        return next(choices.outside_its_cut(sample, score, margin), None)

    return problem(scored.margin(sample, score, lambda margin: not problem(margin)))


def _adjustments(scored: Scoring) -> Iterator[Findings]:
    undecided = dict.fromkeys(choices.ADJUSTMENTS, "it changed no choice of this model's by more than rounding")
    for sample, score in scored.pairs():
        name = next((name for name in choices.ADJUSTMENTS if name in sample.request.sampling), None)
        if name is None or "min_tokens" in sample.request.sampling:
            continue
        if name == "repetition_penalty" and score.positions[0].log_total is None:
            undecided[name] = "it works on logits, which this reference does not give"
            continue
        shortfalls, unadjusted = zip(*choices.shortfalls(sample, score), strict=True)
        own = max(shortfalls)
        margin = scored.margin(sample, score, functools.partial(operator.le, own))
        if own > margin:
            said = f"with {name}={sample.request.sampling[name]}, a token is {own:.3g} nats below the best"
            seen = sample.tokens[: next(at for at, each in enumerate(shortfalls) if each > margin) + 1]
            check = Check("check_choice(results[{}], {})", (sample.number, seen), sample.number, excess=own / margin)
            yield wrong_in(sample.step, f"{said}, and the limit is {margin:g}", check)
        if max(unadjusted) > max(margin, scored.allowance.fixed["max_gap"]):
            undecided.pop(name, None)
    yield Findings(steps_not_run=undecided)


def _seeds(scored: Scoring) -> Iterator[Findings]:
    """By request: its tokens each time that it was sent, or in each of its `n` completions."""
    repeats: dict[str, list[list[int]]] = {}
    siblings: dict[str, list[list[int]]] = {}
    for sample in scored.samples:
        if sample.step == sampling.SEEDS and not sample.is_greedy:
            group = siblings if "n" in sample.request.sampling else repeats
            group.setdefault(repr(sample.request), []).append(sample.tokens)
    check = Check("check_seeds(results)", divisible=False)
    repeated = sum(map(_all_alike, repeats.values()))
    if repeated < LEAST_REPEATED * len(repeats):
        yield wrong_in(sampling.SEEDS, f"only {repeated} of {len(repeats)} requests repeated under their seeds", check)
    if any(map(_all_alike, siblings.values())):
        yield wrong_in(sampling.SEEDS, "a request's n completions are all the same", check)


def _all_alike(runs: list[list[int]]) -> bool:
    return all(run == runs[0] for run in runs)


def _endings(scored: Scoring, before_the_stop: str) -> Iterator[Findings]:
    for sample in scored.samples:
        settings, tokens = sample.request.sampling, sample.tokens
        # Some tokenizers drop a text's first space.
        ending = len(tokens), sample.text.lstrip(), sample.finish_reason
        if "stop" in settings and ending != (STOP_TOKENS, before_the_stop.lstrip(), "stop"):
            said = f"stop={settings['stop']} left {sample.text!r} after {len(tokens)} tokens"
            check = _ending(sample, STOP_TOKENS, before_the_stop)
            yield wrong_in(sample.step, f"{said}, not {before_the_stop!r} after {STOP_TOKENS}", check)
        if "min_tokens" in settings:
            stops = [token in settings["stop_token_ids"] for token in tokens]
            if stops != [False] * settings["min_tokens"] + [True]:
                said = f"with min_tokens={settings['min_tokens']} and a bias towards the stop token"
                check = _ending(sample, settings["min_tokens"] + 1, None)
                yield wrong_in(sample.step, f"{said}, the request ended after {len(tokens)} tokens", check)


def _ending(sample: Sample, length: int, text: str | None) -> Check:
    """A request with fewer new tokens would end too early on any engine."""
    return Check("check_ending(results[{}], {}, {})", (sample.number, length, text), sample.number, divisible=False)
