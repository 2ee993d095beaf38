"""What a dying runtime printed is the cause, and nothing that it printed and survived."""

from signal import SIGABRT, SIGKILL, SIGSEGV

import pytest

from harness.devices.errors import ErrorPatterns
from harness.judging.failure import FailureKind
from harness.matrix.schema.matrix_file import KnownErrors
from harness.run.diagnosis.ending import JobEnding, diagnose
from tests.unit.builders import raised
from tests.unit.test_ending import ENTERED, TIMEOUT, WRAPPER, exited, logged

ABORTED = "\nFatal Python error: Aborted\n\nThread 0x1 (most recent call first):\n"
FULL = "acme: out of memory"
ECC = "CUDA error: uncorrectable ECC error encountered"
BARE = "the engine was killed by SIGABRT (Aborted)"
LOGS = "\nINFO 12-27 10:00:00 [core.py:1] at work"


def ended(output, returncode=-SIGABRT, incidents=(), **how):
    return diagnose(JobEnding("build", ENTERED, incidents, returncode=returncode, output=output, **how))


@pytest.mark.parametrize(
    ("output", "trouble", "words"),
    [
        pytest.param(FULL + ABORTED, FailureKind.MEMORY, FULL, id="known"),
        pytest.param("free(): invalid pointer" + ABORTED, FailureKind.CRASH, "free(): invalid pointer", id="unknown"),
        pytest.param(f"{ECC}\n{FULL}\ncore dumped{ABORTED}", FailureKind.HARDWARE, ECC, id="the gravest"),
        pytest.param(f"\x1b[36m(Worker pid=7)\x1b[0m {FULL}{LOGS}{ABORTED}", FailureKind.MEMORY, FULL, id="decorated"),
        pytest.param(f"  what():  {FULL}" + "\nframe #1: f" * 60 + ABORTED, FailureKind.MEMORY, FULL, id="a C++ stack"),
        pytest.param(f"loading{LOGS}{ABORTED}", FailureKind.CRASH, None, id="silent"),
        pytest.param(f"WARNING 12-27 {FULL}, trying again{ABORTED}", FailureKind.CRASH, None, id="a warning"),
        pytest.param(f"[W1227 allocator.cpp:9] {FULL}{ABORTED}", FailureKind.CRASH, None, id="a warning of torch's"),
        pytest.param(FULL + LOGS * 8 + ABORTED, FailureKind.CRASH, None, id="long before"),
        pytest.param(ABORTED + FULL, FailureKind.CRASH, None, id="afterwards"),
    ],
)
def test_an_abort(output, trouble, words):
    failure = ended(output)
    assert (failure.kind, failure.cause.type) == (trouble, "SIGABRT")
    assert failure.cause.message == (f"{words}; then {BARE}" if words else BARE)


@pytest.mark.parametrize(
    ("returncode", "trouble"), [(-SIGSEGV, FailureKind.MEMORY), (1, FailureKind.MEMORY), (-SIGKILL, FailureKind.CRASH)]
)
def test_before_another_end_only_known_words_count_and_a_kill_has_none(returncode, trouble):
    assert ended(FULL, returncode).kind is trouble
    assert ended("loading", returncode).cause.message.startswith("the engine")


@pytest.mark.parametrize(
    "how",
    [
        pytest.param({"incidents": [exited(-SIGABRT)], "raised": WRAPPER}, id="a worker"),
        pytest.param({"raised": raised(RuntimeError("the actor died"))}, id="one of Ray's"),
        pytest.param({"timeout": TIMEOUT}, id="the rest hang"),
    ],
)
def test_a_workers_words_count_however_the_rest_end(how):
    assert ended(ECC + ABORTED, 0, **how).kind is FailureKind.HARDWARE


def test_printed_words_do_not_overrule_an_exception_or_a_clean_end():
    assert ended(ECC, 0, raised=raised(KeyError("k"))).kind is FailureKind.CRASH
    assert ended(ECC, 0, complete=True) is None
    failure = ended("CUDA error: an illegal instruction" + ABORTED, 0, raised=raised(KeyError("k")))
    assert failure.cause.message == "'k'"


def test_a_hardware_fault_counts_though_a_peer_complains_first():
    incidents = [logged(RuntimeError("NCCL error"), pid=2), logged(RuntimeError(ECC))]
    failure = ended("", 0, incidents, raised=WRAPPER)
    assert (failure.kind, failure.cause.message) == (FailureKind.HARDWARE, ECC)


def test_a_devices_own_patterns_come_first():
    own = ErrorPatterns(KnownErrors(crash="^acme: out of", hardware_fault="link down"))
    assert ended(FULL + ABORTED, patterns=own).kind is FailureKind.CRASH
    for how in ({"raised": raised(ValueError("link down"))}, {"incidents": [logged(OSError("link down"))]}):
        assert ended("", 1, patterns=own, **how).kind is FailureKind.HARDWARE
