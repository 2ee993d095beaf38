"""Leases between real processes."""

import os
import select
import signal
import stat
import subprocess
import sys
import time

import pytest

from harness.devices import lease as lease_module
from harness.devices.lease import lease
from harness.devices.protocol import Unit
from harness.errors import UserError

UNITS = [Unit(str(index), f"acme:{index}", "A1") for index in range(4)]
PRELUDE = """
import os, random, signal, sys, time
from harness.devices.lease import lease
from harness.devices.protocol import Unit
signal.signal(signal.SIGINT, signal.default_int_handler)
units = [Unit(index, f"acme:{index}", "A1") for index in sys.argv[1]]
"""
HOLD = """
with lease(units, int(sys.argv[2]), on_wait=lambda: print("waiting", flush=True)) as held:
    print("".join(unit.id for unit in held.units), flush=True)
    sys.stdin.read()
"""
CHURN = """
random.seed(sys.argv[2])
for _ in range(12):
    with lease(units, random.choice([1, 1, 2, 4])) as held:
        for unit in held.units:
            os.mkdir(unit.id)
        time.sleep(0.005)
        for unit in held.units:
            os.rmdir(unit.id)
"""


class Waits(Exception):
    pass


def at_once(units, count=1, **options):
    """The ids that a lease is granted without waiting, or None."""

    def refuse():
        raise Waits

    try:
        with lease(units, count, on_wait=refuse, **options) as held:
            return "".join(unit.id for unit in held.units)
    except Waits:
        return None


def says(process):
    assert select.select([process.stdout], [], [], 60)[0], "the process said nothing"
    return process.stdout.readline().decode().strip()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_MATRIX_LOCK_DIR", str(tmp_path / "locks"))
    return tmp_path / "locks"


@pytest.fixture
def start(tmp_path):
    started = []

    def start(code, *arguments, **options):
        argv = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        started.append(subprocess.Popen(argv, cwd=tmp_path, **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_the_lowest_free_units_are_taken():
    with lease(UNITS, 1) as first, lease(UNITS, 2) as second:
        assert (first.units, second.units) == (tuple(UNITS[:1]), tuple(UNITS[1:3]))
        assert (at_once(UNITS, 2), at_once(UNITS)) == (None, "3")
    assert at_once(UNITS, 4) == "0123"


def test_preferred_units_are_waited_for_while_there_are_enough():
    def prefer(unit):
        return unit.id == "2"

    assert (at_once(UNITS, prefer=prefer), at_once(UNITS, 2, prefer=prefer)) == ("2", "02")
    assert at_once(UNITS, prefer=lambda _: False) == "0"
    with lease(UNITS[2:3], 1):
        assert at_once(UNITS, prefer=prefer) is None


def test_a_two_unit_case_is_not_overtaken_and_holds_up_nobody_else(start):
    with lease(UNITS[:1], 1):
        pair = start(HOLD, "01", 2)
        assert says(pair) == "waiting"
        assert at_once(UNITS[:2]) is None
        assert at_once(UNITS) == "2"
    assert at_once(UNITS[:2]) is None
    assert says(pair) == "01"


def test_a_killed_holder_frees_its_units(start):
    holder = start(HOLD, "0", 1)
    assert says(holder) == "0"
    assert at_once(UNITS[:1]) is None
    holder.kill()
    holder.wait()
    assert at_once(UNITS[:1]) == "0"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_waiter_that_is_ended_leaves_the_queue(start, folder, number):
    with lease(UNITS[:1], 1):
        waiter = start(HOLD, "01", 2, stderr=subprocess.DEVNULL)
        assert says(waiter) == "waiting"
        waiter.send_signal(number)
        assert waiter.wait(60) == -number
        assert at_once(UNITS[:2]) == "1"
    assert {path.suffix for path in folder.iterdir()} == {".lock"}


def test_a_suspended_waiter_loses_its_place(start, folder):
    with lease(UNITS[:1], 1):
        waiter = start(HOLD, "01", 2)
        assert says(waiter) == "waiting"
        waiter.send_signal(signal.SIGSTOP)
        os.waitpid(waiter.pid, os.WUNTRACED)
    (ticket,) = folder.glob("*.ticket")
    os.utime(ticket, (0, time.time() - lease_module.TICKET_SECONDS - 1))
    assert at_once(UNITS[:1]) == "0"


def test_a_process_that_inherits_the_lease_keeps_it(start):
    with lease(UNITS[:2], 2) as held:
        heir = start("sys.stdin.read()", "", pass_fds=held.fds)
    assert at_once(UNITS[:2]) is None
    heir.stdin.close()
    heir.wait()
    assert at_once(UNITS[:2], 2) == "01"


def test_mixed_cases_never_share_a_unit_and_all_finish(start):
    processes = [start(CHURN, order, seed) for seed, order in enumerate(["0123", "3210", "0123", "2301", "0123"])]
    assert [process.wait(120) for process in processes] == [0] * 5


def test_every_user_can_use_the_files_whatever_the_umask(folder):
    umask = os.umask(0o077)
    try:
        at_once([Unit("0", "../acme:0000:c1/0", "A1")])
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o1777, 0o644]


def test_a_folder_that_cannot_be_used_is_a_clear_error(folder):
    folder.touch()
    with pytest.raises(UserError, match="VLLM_MATRIX_LOCK_DIR"):
        at_once(UNITS)


def test_more_units_than_there_are():
    with pytest.raises(ValueError, match="cannot lease 5 of 4"):
        at_once(UNITS, 5)
