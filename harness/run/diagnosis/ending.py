"""From how a job ended, and what befell its processes, to the failure that came first.

A logged exception is only a witness: its process may have recovered. It is believed when something shows that it did
not, and it is a refusal only when the caller got an exception too.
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
from harness.run.diagnosis.last_words import last_words, shows_a_death

_FATAL_LOGGER = re.compile(r"engine|executor")
# The job enters a phase a moment before we learn of it.
_PHASE_LAG_SECONDS = 1
# When one worker refuses, its peers may abort or be killed. These signals come only from a process's own fault.
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)


@dataclass(frozen=True)
class Ending:
    phase: str
    entered: float
    """When that phase began, on the monotonic clock."""
    incidents: Sequence[Incident] = ()
    raised: Raised | None = None
    """The exception that ended the job's main process."""
    timeout: Cause | None = None
    """Set if the phase passed its deadline."""
    returncode: int | None = 0
    complete: bool = False
    """The job had given all that it was asked for."""
    host_ran_out: bool = False
    """The kernel killed some process for memory meanwhile."""
    output: str = ""
    """The end of what the job's processes printed."""
    patterns: ErrorPatterns = field(default_factory=ErrorPatterns)


def diagnose(ending: Ending) -> Failure | None:
    failure = _unloaded_plugin(ending) or _failure(ending)
    if failure is None or failure.cause is None:
        return failure
    if failure.cause.type == "SIGKILL" and ending.host_ran_out:
        return replace(failure, kind=FailureKind.MEMORY)
    return _hardware_fault(ending) or _in_the_runtimes_words(failure, failure.cause, ending)


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it booted."""
    with contextlib.suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def _failure(ending: Ending) -> Failure | None:
    phase = ending.phase
    witnesses = _witnesses(ending)
    if ending.raised:
        elsewhere = witnesses and (not errors.real(ending.raised) or errors.missed_a_step(ending.raised))
        return _first(witnesses, ending) if elsewhere else errors.classify(ending.raised, phase, ending.patterns)
    if ending.timeout:
        # A worker that died may leave the rest waiting for ever. Then its end is the cause.
        dead = {each.pid for each in witnesses if isinstance(each, Exited)}
        if of_the_dead := [each for each in witnesses if each.pid in dead]:
            return _never_refusal(_first(of_the_dead, ending))
        return Failure(FailureKind.HANG, _mentioning(ending.timeout, witnesses))
    own_exit = errors.exit_cause("the engine", ending.returncode, phase)
    if ending.returncode is None or ending.returncode < 0:
        return Failure(FailureKind.CRASH, _mentioning(own_exit, witnesses))
    if ending.returncode or not ending.complete:
        return _never_refusal(_first(witnesses, ending)) if witnesses else Failure(FailureKind.CRASH, own_exit)
    # vLLM does not look at how its workers end once it has told them to.
    killed = [each for each in witnesses if isinstance(each, Exited) and each.returncode < 0]
    return _first(killed, ending) if killed else None


def _hardware_fault(ending: Ending) -> Failure | None:
    """The peers of a worker that meets one may well complain first."""
    logged = (each.raised for each in _witnesses(ending) if isinstance(each, Logged))
    failures = (errors.classify(raised, ending.phase, ending.patterns) for raised in logged)
    return next((failure for failure in failures if failure.kind is FailureKind.HARDWARE), None)


def _in_the_runtimes_words(failure: Failure, cause: Cause, ending: Ending) -> Failure:
    """A process that died raised nothing, but its runtime may have printed why."""
    is_a_death = cause.type == "Exit" or (cause.type.startswith("SIG") and cause.type != "SIGKILL")
    # Otherwise a survivor's complaint, or its wait, is all that has been heard of the death.
    may_follow_one = failure.kind in (FailureKind.CRASH, FailureKind.HANG) and shows_a_death(ending.output)
    words = last_words(ending.output, ending.patterns) if is_a_death or may_follow_one else None
    # A runtime aborts once it has said why. Before any other end, an unknown last line may be anything.
    if words is None or not (words.meaning or cause.type == "SIGABRT"):
        return failure
    trouble = errors.FAILURE_KIND_OF[words.meaning or Meaning.CRASH]
    if not is_a_death and trouble is FailureKind.CRASH:  # An exception's traceback, or a hang's stacks, say as much.
        return failure
    return Failure(trouble, cause.model_copy(update={"message": f"{words.text}; then {cause.message}"}))


def _witnesses(ending: Ending) -> list[Logged | Exited]:
    """The errors that the engine logged in the last phase, and the deaths that it did not bring about itself."""
    sent = {(each.pid, each.signal) for each in ending.incidents if isinstance(each, Signalled)}
    found: list[Logged | Exited] = []
    for each in ending.incidents:
        if each.time < ending.entered - _PHASE_LAG_SECONDS:
            continue
        if isinstance(each, Logged) and _FATAL_LOGGER.search(each.logger) and errors.real(each.raised):
            found.append(each)
        if isinstance(each, Exited) and each.returncode != -signal.SIGTERM and (each.pid, -each.returncode) not in sent:
            found.append(each)
    return found


def _first(witnesses: Sequence[Logged | Exited], ending: Ending) -> Failure:
    first, *later = witnesses
    if isinstance(first, Exited):
        return Failure(FailureKind.CRASH, errors.exit_cause("an engine process", first.returncode, ending.phase))
    failure = errors.classify(first.raised, ending.phase, ending.patterns)
    # Only a refusal can pass under a rule, so only there does it matter whether the process lived on.
    if failure.kind is FailureKind.REFUSAL and (afterwards := [each for each in later if _outlived(first, each)]):
        return _first(afterwards, ending)
    return failure


def _outlived(logged: Logged, later: Logged | Exited) -> bool:
    """Whether the process that logged an error, or a peer, then met an end that has nothing to do with it."""
    if later.pid != logged.pid:
        return isinstance(later, Exited) and -later.returncode in _FAULTS
    if isinstance(later, Exited):
        return later.returncode < 0
    error = logged.raised.chain[0]
    return all((link.type, link.message) != (error.type, error.message) for link in later.raised.chain)


def _never_refusal(failure: Failure) -> Failure:
    return replace(failure, kind=FailureKind.CRASH) if failure.kind is FailureKind.REFUSAL else failure


def _mentioning(cause: Cause, witnesses: Sequence[Logged | Exited]) -> Cause:
    logged = [each.raised.chain[0] for each in witnesses if isinstance(each, Logged)]
    if not logged:
        return cause
    message = f"{cause.message}, after {logged[0].type} was logged: {logged[0].message}"
    return cause.model_copy(update={"message": message})


def _unloaded_plugin(ending: Ending) -> Failure | None:
    """vLLM logs a plugin that fails to load and goes on without it, so the case would test something else."""
    for each in ending.incidents:
        if isinstance(each, Logged) and each.logger == "vllm.plugins":
            cause = errors.not_loaded(each.raised, "import")
            return Failure(
                FailureKind.UNAVAILABLE, cause.model_copy(update={"message": f"{each.text}: {cause.message}"})
            )
    return None
