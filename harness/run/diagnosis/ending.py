"""Works out why a job failed, from its exception, its return code, its output and its processes' incidents.

A job is the task of one child process, and goes through phases such as `build` and `generate`. An incident is a logged
error, an exit or a sent signal that one of its processes recorded. A refusal is an error that vLLM raises on purpose,
for a configuration that it does not support.

An error that a process logged, or a worker that exited, is called a symptom here. A logged error alone is no failure,
because the process may have recovered. It becomes the cause only if the job then failed. It is treated as a
refusal only if the code that called vLLM got an exception too.
"""

from __future__ import annotations

import contextlib
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.child.protocol.common import Exited, Incident, Logged, Raised, Signalled
from harness.devices.errors import ErrorPatterns, Meaning
from harness.judging.failure import Failure, FailureKind
from harness.results.record import Cause
from harness.run.diagnosis import errors
from harness.run.diagnosis.fatal_message import fatal_message, shows_a_fatal_signal

_FATAL_LOGGER = re.compile(r"engine|executor")
# A job begins a phase a moment before pytest's process learns of it.
_PHASE_LAG_SECONDS = 1
# When one worker refuses a configuration, the others may abort or be killed. But these signals come only from a bug in
# the process that gets them.
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)


@dataclass(frozen=True)
class JobEnding:
    """All that is known about how a job ended."""

    phase: str
    entered: float
    """When the job's last phase began, on the monotonic clock."""
    incidents: Sequence[Incident] = ()
    raised: Raised | None = None
    """The exception that ended the job's main process."""
    timeout: Cause | None = None
    """Set if the phase passed its deadline."""
    returncode: int | None = 0
    complete: bool = False
    """The job had sent every answer that it was asked for."""
    host_ran_out: bool = False
    """While the job ran, the kernel killed some process because the host was out of memory."""
    output: str = ""
    """The end of what the job's processes printed."""
    patterns: ErrorPatterns = field(default_factory=ErrorPatterns)
    """Patterns of the device's error messages, each with its meaning, such as a hardware fault."""


def diagnose(ending: JobEnding) -> Failure | None:
    """Return the job's failure, or None if it ended cleanly."""
    failure = _unloaded_plugin(ending) or _failure(ending)
    if failure is None or failure.cause is None:
        return failure
    if failure.cause.type == "SIGKILL" and ending.host_ran_out:
        return replace(failure, kind=FailureKind.MEMORY)
    return _hardware_fault(ending) or _with_fatal_message(failure, failure.cause, ending)


def oom_kills() -> int:
    """Return how many processes the kernel has killed for lack of memory since it booted."""
    with contextlib.suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def _failure(ending: JobEnding) -> Failure | None:
    phase = ending.phase
    symptoms = _symptoms(ending)
    if ending.raised:
        began_elsewhere = symptoms and (not errors.real_error(ending.raised) or errors.missed_a_step(ending.raised))
        return (
            _first_failure(symptoms, ending)
            if began_elsewhere
            else errors.classify(ending.raised, phase, ending.patterns)
        )
    if ending.timeout:
        # A worker that has exited can leave the others waiting for ever. Then its exit is the cause, and not the
        # timeout.
        exited = {each.pid for each in symptoms if isinstance(each, Exited)}
        if of_exited := [each for each in symptoms if each.pid in exited]:
            return _never_refusal(_first_failure(of_exited, ending))
        return Failure(FailureKind.HANG, _with_logged_error(ending.timeout, symptoms))
    main_exit = errors.exit_cause("the engine", ending.returncode, phase)
    if ending.returncode is None or ending.returncode < 0:
        return Failure(FailureKind.CRASH, _with_logged_error(main_exit, symptoms))
    if ending.returncode or not ending.complete:
        return _never_refusal(_first_failure(symptoms, ending)) if symptoms else Failure(FailureKind.CRASH, main_exit)
    # vLLM ignores how its workers exit once it has told them to stop, so a crash at shutdown shows only here.
    killed = [each for each in symptoms if isinstance(each, Exited) and each.returncode < 0]
    return _first_failure(killed, ending) if killed else None


def _hardware_fault(ending: JobEnding) -> Failure | None:
    """Return a hardware fault that any worker logged. It is the cause even if other workers' errors came first."""
    logged = (each.raised for each in _symptoms(ending) if isinstance(each, Logged))
    failures = (errors.classify(raised, ending.phase, ending.patterns) for raised in logged)
    return next((failure for failure in failures if failure.kind is FailureKind.HARDWARE), None)


def _with_fatal_message(failure: Failure, cause: Cause, ending: JobEnding) -> Failure:
    """If a process was ended without an exception, add the reason that its runtime printed, if it printed one."""
    has_exited = cause.type == "Exit" or (cause.type.startswith("SIG") and cause.type != "SIGKILL")
    # Another process may have been killed unseen. Then the failure so far is only a remaining process's error or hang.
    may_follow_an_exit = failure.kind in (FailureKind.CRASH, FailureKind.HANG) and shows_a_fatal_signal(ending.output)
    printed = fatal_message(ending.output, ending.patterns) if has_exited or may_follow_an_exit else None
    # Before an abort, the last line is the runtime's reason. Before any other end it may be unrelated, so it must
    # match one of the device's patterns.
    if printed is None or not (printed.meaning or cause.type == "SIGABRT"):
        return failure
    kind = errors.FAILURE_KIND_OF[printed.meaning or Meaning.CRASH]
    if not has_exited and kind is FailureKind.CRASH:
        # The exception's traceback, or the stacks of the hang, are the better cause.
        return failure
    return Failure(kind, cause.model_copy(update={"message": f"{printed.text}; then {cause.message}"}))


def _symptoms(ending: JobEnding) -> list[Logged | Exited]:
    """Return the errors that the engine logged in the last phase, and the exits that the engine did not order."""
    sent = {(each.pid, each.signal) for each in ending.incidents if isinstance(each, Signalled)}
    found: list[Logged | Exited] = []
    for each in ending.incidents:
        if each.time < ending.entered - _PHASE_LAG_SECONDS:
            continue
        if isinstance(each, Logged) and _FATAL_LOGGER.search(each.logger) and errors.real_error(each.raised):
            found.append(each)
        if isinstance(each, Exited) and each.returncode != -signal.SIGTERM and (each.pid, -each.returncode) not in sent:
            found.append(each)
    return found


def _first_failure(symptoms: Sequence[Logged | Exited], ending: JobEnding) -> Failure:
    """Return the failure that the earliest symptom shows."""
    first, *later = symptoms
    if isinstance(first, Exited):
        return Failure(FailureKind.CRASH, errors.exit_cause("an engine process", first.returncode, ending.phase))
    failure = errors.classify(first.raised, ending.phase, ending.patterns)
    # A matrix's `expect` rule can let a refusal pass. So a refusal must not hide a crash that came after it.
    if failure.kind is FailureKind.REFUSAL and (
        afterwards := [each for each in later if _is_unrelated_end(first, each)]
    ):
        return _first_failure(afterwards, ending)
    return failure


def _is_unrelated_end(logged: Logged, later: Logged | Exited) -> bool:
    """Whether `later` shows a crash or an error that the `logged` error cannot explain."""
    if later.pid != logged.pid:
        return isinstance(later, Exited) and -later.returncode in _FAULTS
    if isinstance(later, Exited):
        return later.returncode < 0
    error = logged.raised.chain[0]
    return all((link.type, link.message) != (error.type, error.message) for link in later.raised.chain)


def _never_refusal(failure: Failure) -> Failure:
    return replace(failure, kind=FailureKind.CRASH) if failure.kind is FailureKind.REFUSAL else failure


def _with_logged_error(cause: Cause, symptoms: Sequence[Logged | Exited]) -> Cause:
    logged = [each.raised.chain[0] for each in symptoms if isinstance(each, Logged)]
    if not logged:
        return cause
    message = f"{cause.message}, after {logged[0].type} was logged: {logged[0].message}"
    return cause.model_copy(update={"message": message})


def _unloaded_plugin(ending: JobEnding) -> Failure | None:
    """Return the failure of a plugin that did not load. vLLM only logs that, and the case would run without it."""
    for each in ending.incidents:
        if isinstance(each, Logged) and each.logger == "vllm.plugins":
            cause = errors.not_loaded(each.raised, "import")
            return Failure(
                FailureKind.UNAVAILABLE, cause.model_copy(update={"message": f"{each.text}: {cause.message}"})
            )
    return None
