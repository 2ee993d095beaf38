"""The gate's logic, on scripted readings and a clock that only sleeping moves."""

import os
from types import SimpleNamespace

import pytest

from harness.devices import gate as gate_module
from harness.devices.gate import Gate, shm_problem
from harness.devices.protocol import Holder, Host, Inventory, Memory, Unit
from harness.matrix.schema.settings import MemoryGate
from tests.devices.machine import GIB

UNITS = (Unit("0", "acme:0", "A1"), Unit("1", "acme:1", "A1"))
TIMEOUT = 120
ALIVE = os.getpid()
UNSEEN = 2**22 + 1  # Above any pid_max.


def used(gib, holders=None):
    """A reading of an 80 GiB unit. `holders` maps pids to GiB."""
    listed = holders and tuple(Holder(pid, "py", held and int(held * GIB)) for pid, held in holders.items())
    return Memory(80 * GIB, int(gib * GIB), () if holders == {} else listed)


class StandInDevice:
    """Is also the clock, and the driver of one gate."""

    name = "acme"

    def __init__(self, monkeypatch, start):
        self.now = 0.0
        self.other = used(1)
        self.becomes(start)
        monkeypatch.setattr(gate_module, "time", self)
        self.gate = Gate(self, Host("python", {}), Inventory("present", units=UNITS))

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def becomes(self, reading, then=None, after=float("inf")):
        switch = self.now + after
        self.reading = lambda: reading if self.now < switch else then

    def memory(self, host, units):
        return [self.reading() if unit.id == "0" else self.other for unit in units]

    def before(self, share=0.45, units=UNITS[:1], **thresholds):
        return self._timed(self.gate.before, units, share, MemoryGate(**thresholds), TIMEOUT)

    def after(self, ours=(), units=UNITS[:1], **thresholds):
        return self._timed(self.gate.after, units, MemoryGate(**thresholds), TIMEOUT, ours)

    def case(self, leaves, ours=(), **thresholds):
        assert self.before(**thresholds).problem is None
        self.becomes(leaves)
        return self.after(ours, **thresholds)

    def _timed(self, call, *arguments):
        start = self.now
        verdict = call(*arguments)
        self.waited = pytest.approx(self.now - start, abs=1.0 if self.now > start else 0)
        return verdict


@pytest.fixture
def starting_at(monkeypatch):
    return lambda start: StandInDevice(monkeypatch, start)


def clear(verdict):
    return verdict.problem is None and verdict.not_applied is None


def test_a_clear_unit_is_never_slept_on(starting_at):
    device = starting_at(used(12))
    assert clear(device.case(used(12.2)))
    assert device.now == 0


def test_memory_that_clears_is_waited_for(starting_at):
    device = starting_at(used(70))
    device.becomes(used(70), then=used(1), after=30)
    verdict = device.before()
    assert (clear(verdict), verdict.memory, device.waited) == (True, (used(1),), 30)


def test_a_full_unit_costs_one_timeout_and_work_goes_on_when_it_clears(starting_at):
    device = starting_at(used(70, {UNSEEN: 69}))
    assert device.before().problem == (
        f"acme:0 is busy: 70.0 GiB of 80.0 GiB used, held by pid {UNSEEN} (py, 69.0 GiB); "
        "the case needs 36.0 GiB free (waited 120 s)"
    )
    assert f"pid {UNSEEN}" in device.before().problem
    assert (device.waited, device.gate.stuck(UNITS[0]), device.gate.stuck(UNITS[1])) == (0, True, False)
    device.becomes(used(1, {}))
    assert clear(device.before())
    assert not device.gate.stuck(UNITS[0])
    device.becomes(used(70, {ALIVE: 69}), then=used(1, {}), after=30)
    assert clear(device.before())


def test_a_stuck_unit_that_nobody_leases_is_seen_to_clear(starting_at):
    device = starting_at(used(70))
    device.before()
    device.becomes(used(1))
    device.sleep(60)
    assert not device.gate.stuck(UNITS[0])


def test_a_small_case_fits_where_a_large_one_is_blocked(starting_at):
    device = starting_at(used(30))
    assert device.before(0.9).problem
    assert clear(device.before(0.45))
    assert (bool(device.before(0.9).problem), device.waited) == (True, 0)


def test_a_stuck_unit_does_not_cost_its_neighbour_the_wait(starting_at):
    device = starting_at(used(70))
    device.before()
    device.other = used(70)
    assert "acme:1 is busy" in device.before(units=UNITS).problem
    assert not device.gate.stuck(UNITS[1])


@pytest.mark.parametrize("thresholds", [{"threshold_ratio": 0.1}, {"threshold_bytes": 8 * GIB}])
def test_thresholds(starting_at, thresholds):
    assert "at most 8.0 GiB used" in starting_at(used(9)).before(**thresholds).problem
    assert clear(starting_at(used(1)).case(used(7), **thresholds))
    assert starting_at(used(1)).case(used(9), **thresholds).problem
    assert starting_at(used(7)).before(0.95, **thresholds).problem


def test_memory_that_comes_back_late_is_no_leak(starting_at):
    device = starting_at(used(1))
    device.before()
    device.becomes(used(37), then=used(1), after=20)
    assert (clear(device.after()), device.waited) == (True, 20)


def test_a_leak_is_charged_once_and_the_next_one_too(starting_at):
    device = starting_at(used(1))
    assert device.case(used(2)).problem == (
        "1.0 GiB on acme:0 did not come back in 120 s: 1.0 GiB used before the case, now 2.0 GiB of 80.0 GiB used"
    )
    assert clear(device.case(used(2)))
    assert device.now == pytest.approx(TIMEOUT)
    assert device.case(used(5)).problem.startswith("3.0 GiB")


def test_a_leak_that_fills_the_unit_blocks_the_next_case_at_once(starting_at):
    device = starting_at(used(1))
    assert device.case(used(70)).problem
    assert (bool(device.before().problem), device.waited) == (True, 0)


def test_a_small_leak_does_not_cost_later_cases_their_wait(starting_at):
    device = starting_at(used(1))
    assert device.case(used(2)).problem
    device.becomes(used(70), then=used(2), after=30)
    assert clear(device.before())


def test_another_workers_leak_is_not_charged(starting_at):
    device = starting_at(used(1))
    device.becomes(used(6))
    assert clear(device.case(used(6)))


def test_an_engine_that_was_there_at_the_start_hides_no_leak(starting_at):
    device = starting_at(used(37))
    device.becomes(used(1))
    assert device.case(used(5)).problem


def test_memory_that_is_draining_hides_no_leak(starting_at):
    device = starting_at(used(1))
    device.becomes(used(20), then=used(1), after=3)
    assert device.case(used(5)).problem


def test_a_level_that_falls_but_not_to_idle_is_not_called_clear(starting_at):
    device = starting_at(used(1))
    device.becomes(used(20))
    verdict = device.case(used(5))
    assert verdict.problem is None
    assert "could hide a leak" in verdict.not_applied
    assert clear(device.case(used(1)))


@pytest.mark.parametrize(
    ("before", "after", "ours", "leak"),
    [
        pytest.param(used(1, {}), used(21, {ALIVE: 20}), [], None, id="a stranger arrives"),
        pytest.param(used(6, {UNSEEN: 5}), used(21, {UNSEEN: 20}), [], None, id="an earlier holder grows"),
        pytest.param(used(6, {ALIVE: 5}), used(6, {ALIVE: 5}), [ALIVE], None, id="our pid is a host pid by chance"),
        pytest.param(used(1, {}), used(21, {ALIVE: 20}), [ALIVE], "20.0 GiB", id="ours survives"),
        pytest.param(used(1, {}), used(21, {UNSEEN: 20}), [ALIVE], "20.0 GiB", id="ours under the host's pid"),
        pytest.param(used(1, {}), used(24, {UNSEEN: 20}), [], "3.0 GiB", id="beside another container"),
        pytest.param(used(1, {}), used(24, {ALIVE: 20}), [], "3.0 GiB", id="beside a stranger"),
        pytest.param(used(21, {ALIVE: 20}), used(4, {}), [], "3.0 GiB", id="a stranger leaves"),
        pytest.param(used(21), used(4, {UNSEEN: 3}), [UNSEEN], "3.0 GiB", id="ours stays as the level falls"),
        pytest.param(used(1, {}), used(21, {ALIVE: None}), [ALIVE], "20.0 GiB", id="ours holds an unknown amount"),
    ],
)
def test_blame(starting_at, before, after, ours, leak):
    verdict = starting_at(before).case(after, ours)
    assert verdict.not_applied is None
    assert (verdict.problem and verdict.problem.partition(" on ")[0]) == leak


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(used(1, {}), used(21, {ALIVE: None}), id="an unknown amount"),
        pytest.param(used(21), used(24, {ALIVE: 20}), id="unlisted before"),
        pytest.param(used(1, {}), used(21, {UNSEEN: 20}), id="in another container"),
    ],
)
def test_a_stranger_that_may_explain_it_leaves_no_verdict(starting_at, before, after):
    verdict = starting_at(before).case(after)
    assert verdict.problem is None
    assert "cannot be told from other processes' memory" in verdict.not_applied


def test_each_unit_of_a_case_is_watched(starting_at):
    device = starting_at(used(1))
    device.before(units=UNITS)
    device.other = used(9)
    assert device.after(units=UNITS).problem.startswith("8.0 GiB on acme:1")


def test_unknown_memory_is_said_to_be_unknown(starting_at):
    device = starting_at(None)
    for verdict in (device.before(), device.after()):
        assert (verdict.problem, verdict.memory) == (None, (None,))
        assert verdict.not_applied == "the memory of acme:0 could not be read"
    assert device.now == 0


def test_unknown_on_either_side_of_a_case_gives_no_verdict(starting_at):
    assert starting_at(used(1)).case(None).not_applied
    assert "before the case" in starting_at(None).case(used(30)).not_applied


def test_one_failed_reading_hides_no_leak(starting_at):
    device = starting_at(used(1))
    device.before()
    device.becomes(None, then=used(9), after=0.01)
    assert device.after().problem


def test_a_full_unit_that_turns_unreadable_is_not_free(starting_at):
    device = starting_at(used(70))
    device.becomes(used(70), then=None, after=5)
    assert device.before().problem
    assert device.before().problem


def test_a_device_that_raises_has_unknown_memory(starting_at):
    device = starting_at(used(1))
    device.reading = lambda: 1 / 0
    assert device.before().not_applied


def test_shared_memory(monkeypatch, tmp_path):
    assert shm_problem(1) is None
    monkeypatch.setattr(gate_module.shutil, "disk_usage", lambda _: SimpleNamespace(total=2**26, free=2**25))
    assert shm_problem(GIB).startswith("/dev/shm has 32.0 MiB free of 64.0 MiB, and the case needs 1.0 GiB")
    monkeypatch.undo()
    monkeypatch.setattr(gate_module, "SHM", str(tmp_path / "none"))
    assert "cannot be read" in shm_problem(1)
