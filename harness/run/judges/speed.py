"""The judge of the `speed` workload. It judges the output, and takes the figures: those are judged only as ratios."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from harness.child.protocol.engine import SpeedOptions, Step
from harness.child.workloads import speed
from harness.child.workloads.speed import Timed
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.results.record import Decode
from harness.run.judges import scoring
from harness.run.judges.protocol import Trial, Workload


class Speed(Workload):
    name = "speed"
    requests = "speed"
    output = Timed

    def options(self, settings: Settings) -> SpeedOptions:
        return SpeedOptions(settings.speed.batch_sizes, settings.workload.seed)

    def judge(self, output: Timed, trial: Trial) -> Findings:
        return scoring.judge(output.generated, trial) | figures(output, trial)


def figures(timed: Timed, trial: Trial) -> Findings:
    steps = [step for worker in trial.read_back.workers for step in worker.activity.steps or ()]
    first_token, prefill_token, *decode_steps = zip(*(each.times() for each in timed.rounds), strict=True)
    calibration = [each.calibration_s for each in timed.rounds]
    decodes, missed = [], {}
    for size, times in zip(timed.batch_sizes, decode_steps, strict=True):
        own = [step for step in steps if step.requests == size and not step.prefills]
        if steps and not own:
            missed[f"decode of {size}"] = f"no step decoded {size} requests at once"
        elif math.isinf(speed.noise(times)):
            missed[f"decode of {size}"] = "decoding took too little time to be measured"
        else:
            decodes.append(_decode(size, timed.copies, times, own))
    noise = {"first_token_s": first_token, "prefill_tokens_per_s": prefill_token, "calibration_s": calibration}
    found: dict[str, object] = {
        "decode_tokens_per_s": decodes[-1].output_throughput if decodes else None,
        "prefill_tokens_per_s": _rounded(1 / statistics.median(prefill_token)),
        "first_token_s": _rounded(statistics.median(first_token)),
        "calibration_s": _rounded(statistics.median(calibration)),
        "decode": decodes,
        "noise": {name: round(speed.noise(values), 4) for name, values in noise.items()},
        "rounds": len(timed.rounds),
        "threshold": trial.settings.speed.threshold,
    }
    return Findings(speed=found, steps_not_run=missed)


def _decode(size: int, copies: float, seconds: Sequence[float], steps: Sequence[Step]) -> Decode:
    median = statistics.median(seconds)
    return Decode(
        batch_size=size,
        output_throughput=_rounded(size * copies / median),
        median_tpot_ms=_rounded(1000 * median),
        std_tpot_ms=_rounded(1000 * statistics.stdev(seconds)),
        noise=round(speed.noise(seconds), 4),
        ran_as=statistics.mode(step.dispatch_mode for step in steps) if steps else None,
    )


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
