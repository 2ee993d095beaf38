"""How far an engine may be from the reference. docs/explanation/judge.md has the measurements."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from harness.child.protocol.engine import Configuration, ReadBack
from harness.child.protocol.helpers import Rounding, Score
from harness.run.judges.protocol import Trial
from harness.run.judges.samples import Sample
from harness.run.references.protocol import Reference, Scored

Bounds = dict[str, float]
Pairs = Sequence[tuple[Sample, Score]]
GAP_BOUNDS = ("max_gap", "max_request_gap")
MEAN = "mean_logprob_error"
BOUNDS = (*GAP_BOUNDS, "max_logprob_error", MEAN)
QUANTISED = "quantised"
# From the finest to the coarsest.
TOLERANCES: dict[str, Bounds] = {
    precision: dict(zip(BOUNDS, values, strict=True))
    for precision, values in {
        "float32": (0.05, 0.1, 0.1, 0.02),
        "float16": (0.15, 0.3, 0.3, 0.04),
        "bfloat16": (0.75, 1.5, 1.5, 0.2),
        QUANTISED: (3.0, 6.0, 6.0, 0.8),
    }.items()
}
FLOOR = 0.6
"""Where the model's own noise can be asked for, this share of the table passes without asking."""
TIMES_THE_NOISE = 3
SHIFTS = (1, 0.9, 0.77, 0.63)
"""Each rounds otherwise. One alone may be lucky at a token where the model is sensitive."""
HOPELESS = 4
"""An error of so many times its limit is not worth a further shift."""
_CACHE_TYPES = {"fp8": "float8_e4m3fn", "fp8_e4m3": "float8_e4m3fn", "fp8_e5m2": "float8_e5m2"}


@dataclass(frozen=True)
class Allowance:
    """The limits for one workload's output."""

    fixed: Bounds
    """Those that hold without a look at the noise."""
    weaker: tuple[str, ...] = ()
    """Each way in which they are looser than the defaults."""
    floor: Bounds = field(default_factory=dict)
    """The least value of each limit that follows the noise."""
    noise: Callable[[Pairs, float], Bounds] | None = None
    """Of some requests, at one shift."""

    def limits(self, pairs: Pairs, suffice: Callable[[Bounds], bool]) -> Bounds:
        """For these requests. Scoring them again is costly, so that is done only until the limits `suffice`."""
        limits = self.fixed | self.floor
        for shift in SHIFTS:
            if not self.noise or suffice(limits):
                break
            noise = self.noise(pairs, shift)
            limits |= {name: max(limits[name], round(TIMES_THE_NOISE * noise[name], 3)) for name in self.floor}
            if not suffice({name: HOPELESS * limit for name, limit in limits.items()}):
                break
        return limits

    def settled(self, widened: Bounds) -> Allowance:
        """One that scores nothing again, and is at least as wide as these limits."""
        return Allowance({name: max(limit, widened.get(name, 0)) for name, limit in self.fixed.items()})


def allowance(trial: Trial, scored: Scored) -> Allowance:
    rounding = rounding_of(trial.configuration, trial.read_back) if scored.can_round else None
    precision = rounding.dtype if rounding else precision_of(trial)
    defaults = TOLERANCES[precision]
    given = trial.settings.judge.model_dump(include=set(BOUNDS), exclude_none=True)
    weaker = ["quantised, so the tolerances are wide"] if precision == QUANTISED else []
    if looser := [name for name, value in given.items() if value > defaults[name]]:
        weaker.append(f"the matrix loosens {', '.join(looser)}")
    floor = {name: round(FLOOR * value, 3) for name, value in defaults.items() if name not in given}
    if not (rounding and floor):
        return Allowance(defaults | given, tuple(weaker))
    return Allowance(defaults | given, tuple(weaker), floor, functools.partial(_noise, trial.reference, rounding))


def precision_of(trial: Trial) -> str:
    configured = trial.configuration
    if configured.quantization or configured.kv_cache_dtype not in ("auto", configured.dtype):
        return QUANTISED
    return _dtype_of(configured, trial.read_back)


def _dtype_of(configured: Configuration, read_back: ReadBack) -> str:
    """The coarser of what is configured and what was loaded: a device may compute in less than it stores."""
    loaded = [str(worker.loaded["dtype"]) for worker in read_back.workers if "dtype" in worker.loaded]
    known = [dtype if dtype in TOLERANCES else "bfloat16" for dtype in (configured.dtype, *loaded)]
    return max(known, key=list(TOLERANCES).index)


def rounding_of(configured: Configuration, read_back: ReadBack) -> Rounding | None:
    """None if the engine does not round, or does in a way that the reference cannot follow."""
    dtype = _dtype_of(configured, read_back)
    cache = ({"auto": dtype, configured.dtype: dtype} | _CACHE_TYPES).get(configured.kv_cache_dtype)
    return Rounding(dtype, cache) if cache and cache != "float32" and not configured.quantization else None


def _noise(reference: Reference, rounding: Rounding, pairs: Pairs, shift: float) -> Bounds:
    """How far rounding alone moves the logprobs that are judged."""
    questions = [replace(sample.question(), rounding=replace(rounding, shift=shift)) for sample, _ in pairs]
    errors = []
    for question, (_, score), again in zip(questions, pairs, reference(questions).scores, strict=True):
        for asked, exact, rounded in zip(question.asked, score.positions, again.positions, strict=True):
            true, moved = dict(exact.logprobs), dict(rounded.logprobs)
            # Output without logprobs asks only for its own token, and a gap is to the best.
            judged = {*asked, *sorted(true, key=true.__getitem__)[-2:]}
            errors += [abs(moved[token] - true[token]) for token in judged if token in moved]
    largest = max(errors)
    return dict(zip(BOUNDS, (largest, 2 * largest, largest, statistics.fmean(errors)), strict=True))
