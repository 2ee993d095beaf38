"""Says how far an engine's output may be from the reference, which is a trusted model that runs in float32.

The limits start from `DEFAULT_LIMITS`. Some models are far more sensitive to rounding than others. So where an error is
large, the reference is run again with the engine's rounding. How far its logprobs then move is the rounding noise, and
the limits grow with that noise. docs/explanation/judge.md has the measurements.

All limits are in nats. A token's gap is how far its logprob is below the reference's best, and a request's gap is the
sum over its tokens. A `Trial` has the test's settings, the engine's configuration and the reference.
"""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from harness.child.protocol.engine import Configuration
from harness.child.protocol.reference import Rounding, Score
from harness.judging.reference import Reference, ReferenceScores
from harness.judging.samples import Sample
from harness.judging.workload import Trial

Limits = dict[str, float]
ScoredPairs = Sequence[tuple[Sample, Score]]

MEAN = "mean_logprob_error"
LIMIT_NAMES = ("max_gap", "max_request_gap", "max_logprob_error", MEAN)
QUANTISED = "quantised"
# The rows go from the finest precision to the coarsest.
DEFAULT_LIMITS: dict[str, Limits] = {
    "float32": dict(zip(LIMIT_NAMES, (0.05, 0.1, 0.1, 0.02))),
    "float16": dict(zip(LIMIT_NAMES, (0.15, 0.3, 0.3, 0.04))),
    "bfloat16": dict(zip(LIMIT_NAMES, (0.75, 1.5, 1.5, 0.2))),
    QUANTISED: dict(zip(LIMIT_NAMES, (3.0, 6.0, 6.0, 0.8))),
}
STARTING_SHARE = 0.6
"""Where the rounding noise can be measured, an error of up to this share of a default limit passes at once."""
TIMES_THE_NOISE = 3
"""A limit grows to this multiple of the measured noise."""
ROUNDING_SCALES = (1, 0.9, 0.77, 0.63)
"""The reference is run again with its values scaled by each of these, so that each run rounds differently.

A single run can understate the noise at a token where the model is sensitive.
"""
FAR_OVER_THE_LIMIT = 4
"""If an error is this many times its limit, no further run of the reference could excuse it."""
TORCH_CACHE_DTYPES = {"fp8": "float8_e4m3fn", "fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2"}


@dataclass(frozen=True)
class Tolerance:
    """The limits for the output of one set of requests."""

    base_limits: Limits
    """The limits that hold where the rounding noise cannot be measured."""
    caveats: tuple[str, ...] = ()
    """Each way in which these limits are wider than the defaults."""
    starting_limits: Limits = field(default_factory=dict)
    """The smallest value of each limit that grows with the rounding noise."""
    noise: Callable[[ScoredPairs, float], Limits] | None = None
    """Measures the rounding noise of some samples, at one of the `ROUNDING_SCALES`."""

    def limits(self, pairs: ScoredPairs, are_enough: Callable[[Limits], bool]) -> Limits:
        """The limits for these samples. Measuring the noise is slow, so it stops as soon as the limits `are_enough`."""
        limits = self.base_limits | self.starting_limits
        for scale in ROUNDING_SCALES:
            if not self.noise or are_enough(limits):
                break
            noise = self.noise(pairs, scale)
            limits |= {
                name: max(limits[name], round(TIMES_THE_NOISE * noise[name], 3)) for name in self.starting_limits
            }
            if not are_enough({name: FAR_OVER_THE_LIMIT * limit for name, limit in limits.items()}):
                break
        return limits

    def with_fixed_limits(self, at_least: Limits) -> Tolerance:
        """A tolerance whose limits cannot grow any further, and are at least as wide as `at_least`."""
        return Tolerance({name: max(limit, at_least.get(name, 0)) for name, limit in self.base_limits.items()})


def tolerance_for(trial: Trial, scored: ReferenceScores) -> Tolerance:
    if scored.is_dequantised:
        # The weights are the same on both sides. But a quantised kernel may compute in 16 bits whatever the data type.
        unquantised = replace(trial.configuration, quantization=None)
        trial = replace(trial, configuration=unquantised, loaded_dtypes=[*trial.loaded_dtypes, "bfloat16"])
    rounding = rounding_of(trial.configuration, trial.loaded_dtypes) if scored.can_emulate_rounding else None
    precision = rounding.dtype if rounding else precision_of(trial)
    defaults = DEFAULT_LIMITS[precision]
    user_limits = {name: value for name in LIMIT_NAMES if (value := getattr(trial.settings.judge, name)) is not None}
    caveats = ["quantised, so the tolerances are wide"] if precision == QUANTISED else []
    if looser := [name for name, value in user_limits.items() if value > defaults[name]]:
        caveats.append(f"the matrix loosens {', '.join(looser)}")
    starting_limits = {
        name: round(STARTING_SHARE * value, 3) for name, value in defaults.items() if name not in user_limits
    }
    if not (rounding and starting_limits):
        return Tolerance(defaults | user_limits, tuple(caveats))
    noise = functools.partial(_rounding_noise, trial.reference, rounding)
    return Tolerance(defaults | user_limits, tuple(caveats), starting_limits, noise)


def precision_of(trial: Trial) -> str:
    """The precision in which the engine computes: `float32`, `float16`, `bfloat16` or `quantised`."""
    configured = trial.configuration
    if configured.quantization or configured.kv_cache_dtype not in ("auto", configured.dtype):
        return QUANTISED
    return _coarsest_dtype(configured.dtype, *trial.loaded_dtypes)


def coarser_precisions(trial: Trial) -> dict[str, str]:
    """The precisions that the engine may have used in place of its configured one, the finest first.

    There are some only if the weights' data type could not be read. Each comes with the fallback line that reports it.
    """
    configured = precision_of(trial)
    if trial.loaded_dtypes:
        return {}
    precisions = list(DEFAULT_LIMITS)
    return {
        each: f"precision: the data type could not be read, and the errors are those of {each}, not of {configured}"
        for each in precisions[precisions.index(configured) + 1 : precisions.index(QUANTISED)]
    }


def is_rounding_noise(trial: Trial, pairs: ScoredPairs, mean_error: float) -> bool:
    """Whether the engine's rounding, when the reference imitates it, explains this mean error of the logprobs."""
    rounding = rounding_of(trial.configuration, trial.loaded_dtypes)
    noise = _rounding_noise(trial.reference, rounding, pairs, ROUNDING_SCALES[0])[MEAN] if rounding else 0
    return mean_error <= TIMES_THE_NOISE * noise


def rounding_of(configured: Configuration, loaded_dtypes: Sequence[str]) -> Rounding | None:
    """How the engine rounds. None if it computes in float32, or rounds in a way that the reference cannot emulate."""
    dtype = _coarsest_dtype(configured.dtype, *loaded_dtypes)
    cache = ({"auto": dtype, configured.dtype: dtype} | TORCH_CACHE_DTYPES).get(configured.kv_cache_dtype)
    return Rounding(dtype, cache) if cache and cache != "float32" and not configured.quantization else None


def _coarsest_dtype(*dtypes: str) -> str:
    """A device may compute in a coarser type than the one in which it stores its weights."""
    with_limits = [dtype if dtype in DEFAULT_LIMITS else "bfloat16" for dtype in dtypes]
    return max(with_limits, key=list(DEFAULT_LIMITS).index)


def _rounding_noise(reference: Reference, rounding: Rounding, pairs: ScoredPairs, scale: float) -> Limits:
    """How far rounding alone moves the logprobs that are judged."""
    questions = [replace(sample.question(), rounding=replace(rounding, scale=scale)) for sample, _ in pairs]
    errors = []
    for question, (_, score), again in zip(questions, pairs, reference.score(questions).scores):
        for asked, exact, rounded in zip(question.asked, score.positions, again.positions):
            unmoved, moved = dict(exact.logprobs), dict(rounded.logprobs)
            # A gap depends on the best tokens too, which output without logprobs does not ask for.
            judged = {*asked, *sorted(unmoved, key=unmoved.__getitem__)[-2:]}
            errors += [abs(moved[token] - unmoved[token]) for token in judged if token in moved]
    largest = max(errors)
    return dict(zip(LIMIT_NAMES, (largest, 2 * largest, largest, statistics.fmean(errors))))
