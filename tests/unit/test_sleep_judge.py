"""A sleeping engine must give up its memory, and be right once it wakes."""

import pytest

from harness.child.workloads.sleep import AFTER, ASLEEP, Slept
from harness.run.check import Check
from harness.run.judges.sleep import Sleep
from tests.unit.builders import GIB, generated, trial, worker
from tests.unit.fixed_model import answered, reference, unproved, wrong


def judged(awake=20 * GIB, asleep=0, held=(4 * GIB, 6 * GIB), token=1):
    output = Slept(generated(answered(AFTER, [token]), logprobs=0), awake, asleep)
    return Sleep().judge(output, trial(*(worker(held_bytes=each) for each in held), reference=reference))


def test_nine_tenths_of_what_all_workers_hold_is_enough():
    findings = judged(asleep=11 * GIB)
    assert (findings.wrong, findings.unjudged) == (None, None)
    assert findings.evidence == {"sleep": {"held_bytes": 10 * GIB, "released_bytes": 9 * GIB}}


@pytest.mark.parametrize(("asleep", "left"), [(12, "8.0 GiB"), (20, "0 B"), (21, "0 B")])
def test_less_is_wrong(asleep, left):
    findings = judged(asleep=asleep * GIB)
    assert findings.wrong == wrong(ASLEEP, f"{left} left the device, of the 10.0 GiB that the weights and caches take")
    assert findings.evidence["sleep"]["released_bytes"] == (20 - asleep) * GIB


@pytest.mark.parametrize("unknown", [{"awake": None}, {"asleep": None}, {"held": ()}, {"held": (GIB, None)}])
def test_memory_that_cannot_be_read_proves_nothing(unknown):
    findings = judged(**unknown)
    said = "the device's memory, or the engine's share of it, cannot be read"
    assert (findings.wrong, findings.unjudged) == (None, unproved(said))


@pytest.mark.parametrize("asleep", [0, None])
def test_wrong_output_after_waking_is_wrong_whatever_the_memory(asleep):
    assert judged(asleep=asleep, token=2).wrong.step == AFTER


def test_a_script_asks_the_workers_before_and_after():
    code, before = (
        "check_release(awake, ask_workers(engine, free_memory), least={})",
        "awake = ask_workers(engine, free_memory)",
    )
    assert judged(asleep=20 * GIB).check == Check(code, (9 * GIB,), before=before, asks_workers=True)
