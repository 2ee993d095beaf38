"""The `sleep` workload: the engine gives up its device memory, takes it back, and must still give right output.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. `no_proof` says why right output would prove nothing.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, Settings, Transcript, Trial, Workload, judge_tokens

MIN_RELEASED_SHARE = 0.9
"""The share of the weights and the KV caches that must leave the device."""
MIB = 2**20


class SleepWorkload(Workload):
    name = "sleep"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    engine = {"enable_sleep_mode": True}
    """The engine arguments that it needs, unless the case sets other values."""
    exercises = ("enable_sleep_mode",)
    """The engine arguments whose features this workload tests."""

    def is_called_for(self, settings: Settings) -> bool:
        """A case that names no workload runs this one if it switches on an argument in `exercises`."""
        return self.is_switched_on(settings)

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return judge_tokens(output, trial) | _judge_release(output, trial)


def _judge_release(transcript: Transcript, trial: Trial) -> Findings:
    """An engine that does nothing when it is put to sleep gives right output too. So its memory is measured.

    `trial.held_bytes` is the size of the weights and the KV caches of all workers.
    """
    release, held = transcript.memory_releases[0], trial.held_bytes
    if release.released_bytes is None or not held:
        return Findings(no_proof="the device's memory, or the engine's share of it, cannot be read")
    findings = Findings(evidence={"sleep": {"held_bytes": held, "released_bytes": release.released_bytes}})
    if release.released_bytes >= MIN_RELEASED_SHARE * held:
        return findings
    released = max(release.released_bytes, 0)
    message = (
        f"{released / MIB:,.0f} MiB left the device, of the {held / MIB:,.0f} MiB that the weights and caches take"
    )
    return findings | Findings.wrong_output(message, release.step, judge=_judge_release)
