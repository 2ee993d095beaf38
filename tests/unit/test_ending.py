"""From how a job ended, and what befell its processes, to the failure that came first."""

from signal import SIGABRT, SIGTERM

from harness.child.protocol.common import Exited, Logged
from harness.run.diagnosis.ending import Ending, diagnose
from harness.run.records import status_of
from tests.unit.builders import raised

ENTERED = 100
WRAPPER = raised(RuntimeError("Engine core initialization failed. See root cause above."))


def logged(error, pid=1, logger="vllm.v1.engine.core", time=ENTERED + 5, cause=None):
    return Logged(time, pid, logger, "it failed", raised(error, cause))


def exited(returncode, pid=1, time=ENTERED + 5):
    return Exited(time, pid, returncode)


def verdict(phase, *incidents, **ending):
    """The status and the cause's type, or None for a clean end."""
    failure = diagnose(Ending(phase, ENTERED, incidents, **ending))
    return failure and (status_of(failure), failure.cause.type)


def test_the_cause_is_the_first_real_error_and_not_a_wrapper():
    noise = [
        logged(ImportError("an optional kernel"), logger="vllm.utils"),
        logged(RuntimeError("Connection closed by peer"), pid=2, logger="vllm.v1.executor"),
        exited(-SIGTERM, pid=3),
    ]
    real, abort = logged(ValueError("the real one"), pid=4, logger="vllm.v1.executor"), exited(-SIGABRT, pid=5)
    failure = diagnose(Ending("build", ENTERED, [*noise, real, abort], WRAPPER))
    assert (status_of(failure), failure.cause.type, failure.cause.message) == ("rejected", "ValueError", "the real one")
    assert verdict("build", *noise, abort, raised=WRAPPER) == ("crashed", "SIGABRT")
    assert verdict("build", raised=WRAPPER) == ("crashed", "RuntimeError")
