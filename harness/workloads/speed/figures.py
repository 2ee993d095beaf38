"""Works out a result's `speed` from the timed rounds. The report compares these figures between tests and runs.

A round sends each batch once. The calibration is the time of a fixed task on the CPU, which shows the host's speed.
`noise` is the relative uncertainty of a median. A `Trial` describes the engine that ran, and each of its `steps` is one
forward pass. `speed.threshold` is the slowdown that the user allows between two runs.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from harness import Findings, Step, Trial

from .requests import Timed, noise


def figures_of(timed: Timed, trial: Trial) -> Findings:
    first_token_seconds, prefill_token_seconds, *decode_step_seconds = zip(*(each.times() for each in timed.rounds))
    calibration = [each.calibration_s for each in timed.rounds]
    decodes, not_measured = [], {}
    for size, times in zip(timed.batch_sizes, decode_step_seconds):
        steps = [step for step in trial.steps if step.requests == size and not step.prefills]
        if trial.steps and not steps:
            not_measured[f"decode of {size}"] = f"no step decoded {size} requests at once"
        elif math.isinf(noise(times)):
            not_measured[f"decode of {size}"] = "decoding took too little time to be measured"
        else:
            decodes.append(_decode_figures(size, timed.copies, times, steps))
    series = {
        "first_token_s": first_token_seconds,
        "prefill_tokens_per_s": prefill_token_seconds,
        "calibration_s": calibration,
    }
    figures = {
        "decode_tokens_per_s": decodes[-1]["output_throughput"] if decodes else None,
        "prefill_tokens_per_s": _four_digits(1 / statistics.median(prefill_token_seconds)),
        "first_token_s": _four_digits(statistics.median(first_token_seconds)),
        "calibration_s": _four_digits(statistics.median(calibration)),
        "decode": decodes,
        "noise": {name: round(noise(values), 4) for name, values in series.items()},
        "rounds": len(timed.rounds),
        "threshold": trial.settings.speed.threshold,
    }
    return Findings(speed=figures, steps_not_run=not_measured)


def _decode_figures(size: int, copies: float, seconds: Sequence[float], steps: Sequence[Step]) -> dict[str, object]:
    """The figures of one batch size, under the names that `vllm bench` uses.

    `copies` is how many data-parallel ranks ran each request, on average. `ran_as` is `eager`, `piecewise` or `full`.
    """
    median = statistics.median(seconds)
    return {
        "batch_size": size,
        "output_throughput": _four_digits(size * copies / median),
        "median_tpot_ms": _four_digits(1000 * median),
        "std_tpot_ms": _four_digits(1000 * statistics.stdev(seconds)),
        "noise": round(noise(seconds), 4),
        "ran_as": statistics.mode(step.dispatch_mode for step in steps) if steps else None,
    }


def _four_digits(value: float) -> float:
    return float(f"{value:.4g}")
