"""How far an engine may be from the reference. docs/judge.md has the measurements behind these."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from harness.child.protocol.helpers import Score
from harness.matrix.settings import Judge
from harness.run.judges.protocol import Trial

Bounds = dict[str, float]
GAP_BOUNDS = ("max_gap", "max_request_gap")
BOUNDS = (*GAP_BOUNDS, "max_logprob_error", "mean_logprob_error")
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
LOGIT_SIZE = 20
"""The tolerances suit best logits up to this size. Rounding grows with larger ones, and so do the tolerances."""
MARKED_SCALE = 1.6
"""Logits of 32 and more, where a 16-bit type's steps double."""
MAX_SCALE = 3.0
"""Beyond this, the bounds for bfloat16 would let the smaller planted faults through."""


def precision_of(trial: Trial) -> str:
    """The coarser of what is configured and what was loaded: a device may compute in less than it stores."""
    configured = trial.configuration
    if configured.quantization or configured.kv_cache_dtype not in ("auto", configured.dtype):
        return QUANTISED
    loaded = [str(worker.loaded["dtype"]) for worker in trial.read_back.workers if "dtype" in worker.loaded]
    known = [dtype if dtype in TOLERANCES else "bfloat16" for dtype in (configured.dtype, *loaded)]
    return max(known, key=list(TOLERANCES).index)


def bounds(precision: str, judge: Judge, scores: Sequence[Score]) -> tuple[Bounds, list[str]]:
    """The tolerances, and each way in which they are looser than the defaults."""
    size = statistics.fmean(score.logit_size for score in scores)
    scale = min(max(size / LOGIT_SIZE, 1), MAX_SCALE)
    defaults = {name: round(scale * value, 3) for name, value in TOLERANCES[precision].items()}
    given = judge.model_dump(include=set(BOUNDS), exclude_none=True)
    weaker = []
    if precision == QUANTISED:
        weaker.append("quantised, so the tolerances are wide")
    if scale >= MARKED_SCALE:
        weaker.append(f"the model's logits are large, so the tolerances are {scale:.1f} times as wide")
    if looser := [name for name, value in given.items() if value > defaults[name]]:
        weaker.append(f"the matrix loosens {', '.join(looser)}")
    return defaults | given, weaker
