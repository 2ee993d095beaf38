"""From timed rounds to figures, and the turns that keep other work off the host meanwhile."""

import math
import threading
import time

import pytest
from pydantic import ValidationError

from harness.child.protocol.readback import Step
from harness.matrix.schema.settings import Settings
from harness.run.process.clock import Clock, OverBudget
from harness.run.reserving import host_lock
from harness.workloads.speed.figures import figures_of
from harness.workloads.speed.requests import Round, Timed, noise
from tests.running import wait_for
from tests.unit.builders import trial, worker


def taken(decode_seconds, steps, copies=1):
    rounds = [Round(0.1, 0.05, 0.001, [each, 2 * each]) for each in decode_seconds]
    return figures_of(Timed(None, [1, 8], copies, rounds), trial(worker(steps=steps)))


def step(requests, way="full", prefills=0):
    return Step(requests, requests, prefills, 0, True, way)


def test_figures_are_medians_that_one_slow_round_does_not_move():
    found = taken([0.01, 0.01, 0.5, 0.01, 0.01], [step(1), step(8, "eager")]).speed
    assert [
        (each["batch_size"], each["output_throughput"], each["median_tpot_ms"], each["ran_as"])
        for each in found["decode"]
    ] == [
        (1, 100, 10, "full"),
        (8, 400, 20, "eager"),
    ]
    assert (found["decode_tokens_per_s"], found["prefill_tokens_per_s"], found["first_token_s"]) == (400, 1000, 0.05)
    assert (found["calibration_s"], found["rounds"], found["threshold"]) == (0.1, 5, 0.2)


def test_every_rank_of_data_parallelism_counts():
    assert taken([0.01] * 5, None, copies=2).speed["decode_tokens_per_s"] == 800


def test_a_batch_that_never_ran_as_one_has_no_figure():
    found = taken([0.01] * 5, [step(1), step(7), step(8, prefills=1)])
    assert [each["batch_size"] for each in found.speed["decode"]] == [1]
    assert found.steps_not_run == {"decode of 8": "no step decoded 8 requests at once"}


def test_a_time_of_nothing_is_no_figure():
    found = taken([-0.001, 0, 0, 0, 0.001], None)
    assert (found.speed["decode_tokens_per_s"], list(found.steps_not_run)) == (None, ["decode of 1", "decode of 8"])


def test_noise_falls_with_the_root_of_the_rounds():
    assert noise([8, 9, 10, 11, 12]) == pytest.approx(1.58 * 0.2 / math.sqrt(5))
    assert noise([8, 9, 10, 11, 12] * 4) == pytest.approx(1.58 * 0.2 / math.sqrt(20))


@pytest.mark.parametrize(("typed", "share"), [(0.3, 0.3), ("30%", 0.3), ("30 %", 0.3), ("200%", 2), (1, 1)])
def test_a_threshold_is_a_share(typed, share):
    assert Settings(speed={"threshold": typed}).speed.threshold == share


@pytest.mark.parametrize("typed", [20, "300%", 0, -0.2, "fast", True])
def test_a_threshold_that_would_pass_everything_or_nothing_is_refused(typed):
    with pytest.raises(ValidationError, match=r"write it like 0\.2"):
        Settings(speed={"threshold": typed})


@pytest.fixture
def new_lock(tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_MATRIX_LOCK_DIR", str(tmp_path))
    host_lock.enable()
    return lambda clock=None, loading=lambda: None: host_lock.HostLock(clock or Clock(), loading)


def impatient():
    return Clock(budget_end=time.monotonic() + 0.2)


def test_cases_work_side_by_side_and_none_is_timed_meanwhile(new_lock):
    first, second = new_lock(), new_lock(impatient())
    first.acquire_shared()
    second.acquire_shared()
    with pytest.raises(OverBudget):
        second.acquire_exclusive()


def test_no_new_work_overtakes_a_case_that_waits_to_be_timed(new_lock):
    phases = []
    working, timed = (
        new_lock(),
        new_lock(Clock(phases.append, on_wait=lambda: phases.append("waiting")), lambda: phases.append("loaded")),
    )
    working.acquire_shared()
    waiter = threading.Thread(target=timed.acquire_exclusive, daemon=True)
    waiter.start()
    wait_for(lambda: "waiting" in phases)
    with pytest.raises(OverBudget):
        new_lock(impatient()).acquire_shared()
    working.release()
    waiter.join()
    with pytest.raises(OverBudget):
        new_lock(impatient()).acquire_shared()
    timed.acquire_shared()
    new_lock(impatient()).acquire_shared()
    assert phases[:2] == ["loaded", "quiet"]
