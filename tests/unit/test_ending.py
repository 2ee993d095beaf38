"""From how a job ended, and what befell its processes, to the failure that came first."""

from signal import SIGABRT, SIGHUP, SIGKILL, SIGSEGV, SIGTERM

import pytest

from harness.child.protocol.common import Error, Exited, Logged, Raised, Signalled
from harness.results.record import Cause
from harness.run.diagnosis import ending
from harness.run.diagnosis.ending import JobEnding, diagnose, oom_kills
from harness.run.recording.records import status_of
from tests.unit.builders import raised

ENTERED = 100
WRAPPER = raised(RuntimeError("Engine core initialization failed. See root cause above."))


def logged(error, pid=1, logger="vllm.v1.engine.core", time=ENTERED + 5, cause=None):
    return Logged(time, pid, logger, "it failed", raised(error, cause))


def exited(returncode, pid=1, time=ENTERED + 5):
    return Exited(time, pid, returncode)


def sent(signal, pid=1):
    return Signalled(ENTERED + 4, pid, signal)


def verdict(phase, *incidents, **how):
    """The status and the cause's type, or None for a clean end."""
    failure = diagnose(JobEnding(phase, ENTERED, incidents, **how))
    assert failure is None or failure.cause.phase == phase
    return failure and (status_of(failure), failure.cause.type)


def test_the_cause_is_the_first_real_error_and_not_a_wrapper():
    noise = [
        logged(ImportError("an optional kernel"), logger="vllm.utils"),
        logged(RuntimeError("Connection closed by peer"), pid=2, logger="vllm.v1.executor"),
        exited(-SIGTERM, pid=3),
    ]
    real, abort = logged(ValueError("the real one"), pid=4, logger="vllm.v1.executor"), exited(-SIGABRT, pid=5)
    failure = diagnose(JobEnding("build", ENTERED, [*noise, real, abort], WRAPPER))
    assert (status_of(failure), failure.cause.type, failure.cause.message) == ("rejected", "ValueError", "the real one")
    assert verdict("build", *noise, abort, raised=WRAPPER) == ("crashed", "SIGABRT")
    assert verdict("build", raised=WRAPPER) == ("crashed", "RuntimeError")


@pytest.mark.parametrize(
    ("incidents", "returncode", "expected"),
    [
        pytest.param([], 0, None, id="clean"),
        pytest.param([exited(-SIGSEGV)], 0, ("crashed", "SIGSEGV"), id="a worker dies"),
        pytest.param([exited(-SIGHUP)], 0, ("crashed", "SIGHUP"), id="by the first signal"),
        pytest.param([exited(-SIGKILL)], 0, ("crashed", "SIGKILL"), id="a worker is killed from outside"),
        pytest.param([sent(SIGTERM), exited(-SIGSEGV)], 0, ("crashed", "SIGSEGV"), id="it dies once told to stop"),
        pytest.param([sent(SIGKILL, pid=2), exited(-SIGKILL)], 0, ("crashed", "SIGKILL"), id="vLLM killed another"),
        pytest.param([sent(SIGTERM), sent(SIGKILL), exited(-SIGKILL)], 0, None, id="vLLM kills its slow worker"),
        pytest.param([exited(-SIGTERM)], 0, None, id="a worker obeys SIGTERM"),
        pytest.param([logged(OSError("closed")), exited(1)], 0, None, id="a worker complains as it goes"),
        pytest.param([], -SIGABRT, ("crashed", "SIGABRT"), id="the main process dies"),
        pytest.param([], 1, ("crashed", "Exit"), id="the main process fails"),
        pytest.param([], None, ("crashed", "SIGKILL"), id="the supervisor is killed"),
    ],
)
def test_shutting_down_is_part_of_the_case(incidents, returncode, expected):
    assert verdict("shutdown", *incidents, returncode=returncode, complete=True) == expected


@pytest.mark.parametrize(
    ("error", "line", "cause"),
    [
        ("KeyError", "output.req_id_to_index[req_id]", "IndexError"),
        ("KeyError", "requests[req_id]", "KeyError"),
        ("TypeError", "output.req_id_to_index[req_id]", "TypeError"),
    ],
)
def test_a_step_whose_output_the_scheduler_misses_failed_in_the_worker(error, line, cause):
    missed = Raised([Error(error, ["Exception"], "0", line, raised_by_harness=False)])
    assert verdict("generate", logged(IndexError("x")), raised=missed) == ("crashed", cause)
    assert verdict("generate", raised=missed) == ("crashed", error)


def test_failing_to_stop_rays_workers_does_not_hide_a_refusal():
    late = logged(Exception("System error: Ray has not been started yet."))
    assert verdict("build", logged(NotImplementedError("no")), late, raised=WRAPPER) == (
        "rejected",
        "NotImplementedError",
    )


def test_an_exit_with_no_result_is_a_crash_also_with_code_0():
    assert verdict("generate", returncode=0) == ("crashed", "Exit")


REFUSED = logged(ValueError("no"))
TIMEOUT = Cause(type="Timeout", message="it passed its deadline", phase="build")
DIED = {"raised": WRAPPER}


@pytest.mark.parametrize(
    ("then", "how", "expected"),
    [
        pytest.param([exited(1)], DIED, ("rejected", "ValueError"), id="it ends the worker and the call"),
        pytest.param([REFUSED], DIED, ("rejected", "ValueError"), id="it is logged again"),
        pytest.param([logged(OSError("x"), cause=ValueError("no"))], DIED, ("rejected", "ValueError"), id="wrapped"),
        pytest.param([logged(OSError("x"), pid=2)], DIED, ("rejected", "ValueError"), id="a peer fails of it"),
        pytest.param([exited(-SIGSEGV)], DIED, ("crashed", "SIGSEGV"), id="the worker has a segfault"),
        pytest.param([exited(-SIGABRT)], DIED, ("crashed", "SIGABRT"), id="the worker aborts"),
        pytest.param([exited(-SIGSEGV, pid=2)], DIED, ("crashed", "SIGSEGV"), id="a peer has a segfault"),
        pytest.param([logged(KeyError("x"))], DIED, ("crashed", "KeyError"), id="the worker meets another error"),
        pytest.param([], {"raised": raised(KeyError("x"))}, ("crashed", "KeyError"), id="the caller meets another"),
        pytest.param([], {"returncode": -SIGSEGV}, ("crashed", "SIGSEGV"), id="the caller has a segfault"),
        pytest.param([], {"returncode": -SIGHUP}, ("crashed", "SIGHUP"), id="the caller is hung up on"),
        pytest.param([], {"returncode": 0}, ("crashed", "ValueError"), id="the caller exits"),
        pytest.param([], {"returncode": 1}, ("crashed", "ValueError"), id="the caller fails"),
        pytest.param([], {"timeout": TIMEOUT}, ("timeout", "Timeout"), id="it hangs"),
        pytest.param([exited(1)], {"timeout": TIMEOUT}, ("crashed", "ValueError"), id="the rest wait for the worker"),
        pytest.param([exited(-SIGABRT, pid=2)], {"timeout": TIMEOUT}, ("crashed", "SIGABRT"), id="or for a peer"),
        pytest.param([], {"complete": True}, None, id="all goes well"),
    ],
)
def test_a_logged_value_error_is_a_refusal_only_if_it_ended_the_build(then, how, expected):
    assert verdict("build", REFUSED, *then, **how) == expected


@pytest.mark.parametrize("how", [DIED, {"timeout": TIMEOUT}, {"returncode": 1}])
def test_a_worker_that_ran_out_of_memory_is_the_cause_however_the_rest_end(how):
    incidents = logged(MemoryError("no")), exited(-SIGABRT)
    assert verdict("build", *incidents, **how) == ("out_of_memory", "MemoryError")


@pytest.mark.parametrize(
    ("incidents", "how", "message"),
    [
        ([], {"timeout": TIMEOUT}, "it passed its deadline"),
        (
            [REFUSED, logged(KeyError())],
            {"timeout": TIMEOUT},
            "it passed its deadline, after ValueError was logged: no",
        ),
        (
            [exited(1, pid=2), REFUSED],
            {"returncode": -SIGKILL},
            "the engine was killed by SIGKILL (Killed), after ValueError was logged: no",
        ),
        ([exited(3)], DIED, "an engine process exited with code 3 and gave no complete result"),
    ],
)
def test_the_cause_says_who_ended_and_what_was_logged_before(incidents, how, message):
    assert diagnose(JobEnding("build", ENTERED, incidents, **how)).cause.message == message


@pytest.mark.parametrize(("age", "kind"), [(1, "KeyError"), (1.5, "ValueError")])
def test_an_error_from_an_earlier_phase_is_no_witness(age, kind):
    assert verdict("build", logged(KeyError(), pid=2, time=ENTERED - age), REFUSED, **DIED)[1] == kind


@pytest.mark.parametrize(
    ("incidents", "how", "host_ran_out", "expected"),
    [
        ([], {"returncode": -SIGKILL}, True, ("out_of_memory", "SIGKILL")),
        ([exited(-SIGKILL)], DIED, True, ("out_of_memory", "SIGKILL")),
        ([exited(-SIGKILL)], {"timeout": TIMEOUT}, True, ("out_of_memory", "SIGKILL")),
        ([], {"returncode": -SIGKILL}, False, ("crashed", "SIGKILL")),
        # The kernel's victim was someone else's process.
        ([], {"returncode": -SIGSEGV}, True, ("crashed", "SIGSEGV")),
        ([], {"complete": True}, True, None),
    ],
)
def test_the_kernels_oom_kill(incidents, how, host_ran_out, expected):
    assert verdict("build", *incidents, host_ran_out=host_ran_out, **how) == expected


@pytest.mark.parametrize(("text", "kills"), [("pgfault 7\noom_kill 12\n", 12), ("pgfault 7\n", 0), (None, 0)])
def test_the_kernel_counts_its_kills(text, kills, tmp_path, monkeypatch):
    (tmp_path / "proc").mkdir()
    if text:
        (tmp_path / "proc/vmstat").write_text(text)
    monkeypatch.setattr(ending, "Path", lambda path: tmp_path / path.lstrip("/"))
    assert oom_kills() == kills


@pytest.mark.parametrize("how", [{"complete": True}, {"raised": raised(ValueError("no such backend"))}])
def test_a_plugin_that_did_not_load_blocks_the_case_whatever_follows(how):
    unloaded = logged(OSError("no libacme.so"), logger="vllm.plugins", time=0)
    failure = diagnose(JobEnding("build", ENTERED, [exited(1), REFUSED, unloaded], **how))
    assert (status_of(failure), failure.cause.phase) == ("blocked", "import")
    assert failure.cause.message == "it failed: no libacme.so"
