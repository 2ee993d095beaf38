"""A sleeping engine must give up its memory, and be right once it wakes."""

import pytest

from harness.child.protocol.transcript import MemoryRelease
from harness.workloads.sleep import SleepWorkload
from harness.workloads.sleep.requests import AFTER, ASLEEP
from tests.unit.builders import GIB, transcript, trial, worker
from tests.unit.fixed_model import answered, reference, wrong


def judged(released=20 * GIB, held=(4 * GIB, 6 * GIB), token=1):
    output = transcript(answered(AFTER, [token]), memory_releases=[MemoryRelease(ASLEEP, released)])
    workers = [worker(held_bytes=each) for each in held]
    return SleepWorkload().judge(output, trial(*workers, reference=reference, logprobs=0))


def test_nine_tenths_of_what_all_workers_hold_is_enough():
    findings = judged(released=9 * GIB)
    assert (findings.wrong, findings.no_proof) == (None, None)
    assert findings.evidence == {"sleep": {"held_bytes": 10 * GIB, "released_bytes": 9 * GIB}}


@pytest.mark.parametrize(("released", "left"), [(8, "8,192"), (0, "0"), (-1, "0")])
def test_less_is_wrong(released, left):
    findings = judged(released * GIB)
    said = f"{left} MiB left the device, of the 10,240 MiB that the weights and caches take"
    assert findings.wrong == wrong(ASLEEP, said)
    assert findings.evidence["sleep"]["released_bytes"] == released * GIB


@pytest.mark.parametrize("unknown", [{"released": None}, {"held": ()}, {"held": (GIB, None)}])
def test_memory_that_cannot_be_read_proves_nothing(unknown):
    findings = judged(**unknown)
    said = "the device's memory, or the engine's share of it, cannot be read"
    assert (findings.wrong, findings.no_proof) == (None, said)


@pytest.mark.parametrize("released", [20 * GIB, 0, None])
def test_wrong_output_after_waking_is_wrong_whatever_the_memory(released):
    assert judged(released, token=2).wrong.step == AFTER


def test_memory_that_stayed_is_shown_again_by_the_sleep_alone():
    found = judged(released=0).wrong
    alone = transcript(memory_releases=[MemoryRelease(ASLEEP, 0)])
    assert found.judge(alone, trial(worker(held_bytes=10 * GIB))).wrong == found
