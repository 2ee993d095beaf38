"""Works out a result's `speed` from the timed rounds. The report compares these figures between tests and runs.

A round sends each batch once. The calibration is the time of a standard computation, which shows the host's speed.
`noise` is the relative uncertainty of a median. A `Step` is one forward pass of the engine. `steps_not_run` reports
what could not be verified, with the reason.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from harness import Findings, Step, Trial

from .requests import Timed, noise


def figures_of(timed: Timed, trial: Trial) -> Findings:
    first_token, prefill_token, *decode_steps = zip(*(each.times() for each in timed.rounds))
    calibration = [each.calibration_s for each in timed.rounds]
    decodes, steps_not_run = [], {}
    for size, times in zip(timed.batch_sizes, decode_steps):
        steps = [step for step in trial.steps if step.requests == size and not step.prefills]
        if trial.steps and not steps:
            steps_not_run[f"decode of {size}"] = f"no step decoded {size} requests at once"
        elif math.isinf(noise(times)):
            steps_not_run[f"decode of {size}"] = "decoding took too little time to be measured"
        else:
            decodes.append(_decode_figures(size, timed.copies, times, steps))
    series = {"first_token_s": first_token, "prefill_tokens_per_s": prefill_token, "calibration_s": calibration}
    figures = {
        "decode_tokens_per_s": decodes[-1]["output_throughput"] if decodes else None,
        "prefill_tokens_per_s": _four_digits(1 / statistics.median(prefill_token)),
        "first_token_s": _four_digits(statistics.median(first_token)),
        "calibration_s": _four_digits(statistics.median(calibration)),
        "decode": decodes,
        "noise": {name: round(noise(values), 4) for name, values in series.items()},
        "rounds": len(timed.rounds),
        "threshold": trial.settings.speed.threshold,
    }
    return Findings(speed=figures, steps_not_run=steps_not_run)


def _decode_figures(size: int, copies: float, seconds: Sequence[float], steps: Sequence[Step]) -> dict[str, object]:
    """The figures of one batch size, under the names that `vllm bench` uses.

    `copies` is the number of data-parallel copies of each request. `ran_as` is `eager`, `piecewise` or `full`.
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
