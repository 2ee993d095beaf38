"""The judge of the `sleep` workload."""

from __future__ import annotations

from harness.child.workloads import sleep
from harness.child.workloads.sleep import Slept
from harness.devices.amounts import size
from harness.judging.findings import Findings
from harness.run.check import Check
from harness.run.judges import scoring
from harness.run.judges.features import Feature
from harness.run.judges.protocol import Trial

LEAST_RELEASED = 0.9
"""The share of the weights and caches that must leave the device."""


class Sleep(Feature):
    name = "sleep"
    requests = "sleep"
    output = Slept
    engine = {"enable_sleep_mode": True}
    exercises = ("enable_sleep_mode",)

    def judge(self, output: Slept, trial: Trial) -> Findings:
        return scoring.judge(output.generated, trial) | _release(output, trial)


def _release(slept: Slept, trial: Trial) -> Findings:
    each = [worker.held_bytes or 0 for worker in trial.read_back.workers]
    if slept.awake_bytes is None or slept.asleep_bytes is None or not (each and all(each)):
        # An engine whose `sleep` does nothing gives right output too.
        return scoring.no_proof("the device's memory, or the engine's share of it, cannot be read")
    released, held = slept.awake_bytes - slept.asleep_bytes, sum(each)
    findings = Findings(evidence={"sleep": {"held_bytes": held, "released_bytes": released}})
    if released >= LEAST_RELEASED * held:
        return findings
    said = f"{size(max(released, 0))} left the device, of the {size(held)} that the weights and caches take"
    check = Check(
        "check_release(awake, ask_workers(engine, free_memory), least={})",
        (int(LEAST_RELEASED * held),),
        before="awake = ask_workers(engine, free_memory)",
        asks_workers=True,
    )
    return findings | scoring.wrong_in(sleep.ASLEEP, said, check)
