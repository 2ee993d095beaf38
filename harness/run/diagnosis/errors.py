"""What one exception, or one exit, means."""

from __future__ import annotations

import re
import signal
from pathlib import Path

from harness.child.protocol.common import Error, Raised
from harness.child.stops import CannotExercise, RequestRefused, ServerFailed
from harness.results.record import Cause
from harness.run.diagnosis import drift
from harness.run.failure import Failure, Trouble

# What vLLM, or a peer, says when the real failure was in another process.
_WRAPPER_TYPES = frozenset({"EngineDeadError", "EngineGenerateError", "CancelledError", ServerFailed.__name__})
_WRAPPER = re.compile(
    r"Engine core initialization failed|WorkerProc initialization failed|Worker failed with error|Executor failed"
    r"|Call to \w+ method failed|Server shutting down|^cancelled$|Connection (closed|reset) by (peer|remote)"
    # As a failed engine exits, it stops its workers after Ray has shut down (vllm/v1/executor/ray_executor_v2.py).
    r"|Ray has not been started yet"
)
# The machine's state is to blame. Profiling fails when another process frees memory on the device meanwhile.
_MACHINE_AT_FAULT = re.compile(
    r"Free memory on device|Available memory on node .* on startup|No space left on device|Error in memory profiling"
)
_MEMORY = re.compile(
    r"out[ _]of[ _](device_|host_)?memory|No available memory for the cache blocks"
    r"|To serve at least one request|tokens that can be stored in KV cache|less than requested memory"
    r"|(can't|cannot|failed to|unable to) allocate|not enough memory|insufficient memory|bad_alloc|ALLOC_FAILED",
    re.IGNORECASE,
)
# These derive from ValueError or RuntimeError, yet nobody raises them to refuse a configuration.
_ACCIDENTS = frozenset({"JSONDecodeError", "UnicodeError", "RecursionError"})
_ANY_CHECK = frozenset({"ValueError", "NotImplementedError", "RuntimeError", "AssertionError"})
# While building, a RuntimeError or an AssertionError is as likely to come from a kernel as from a check.
_REFUSALS = {"call": _ANY_CHECK, "configure": _ANY_CHECK, "build": frozenset({"ValueError", "NotImplementedError"})}


def real(raised: Raised) -> Error | None:
    """The first of the chain that is not a mere report of another process's failure."""
    for error in raised.chain:
        if error.type not in _WRAPPER_TYPES and not _WRAPPER.search(error.message):
            return error
    return None


def missed_a_step(raised: Raised) -> bool:
    """vLLM may drop a worker's error, and then miss that step's output (`step_with_batch_queue` in engine/core.py)."""
    error = raised.chain[0]
    return error.type == "KeyError" and "req_id_to_index[" in error.traceback


def classify(raised: Raised, phase: str) -> Failure:
    for link in raised.chain:
        if _MACHINE_AT_FAULT.search(link.message):
            return Failure(Trouble.UNAVAILABLE, cause_of(link, phase))
        if _is_out_of_memory(link):
            return Failure(Trouble.MEMORY, cause_of(link, phase))
    error = real(raised) or raised.chain[0]
    if error.type == CannotExercise.__name__:
        return Failure(Trouble.UNAVAILABLE, cause_of(error, phase))
    if error.type == RequestRefused.__name__:
        return Failure(Trouble.REFUSAL, cause_of(raised.chain[:2][-1], phase))
    if phase == "import" or drift.broken_plugin(error):
        return Failure(Trouble.UNAVAILABLE, not_loaded(raised, phase))
    if error.ours:
        return internal(error, phase)
    if phase == "prepare":
        return Failure(Trouble.UNAVAILABLE, cause_of(error, phase))
    refuses = _kinds(error) & _REFUSALS.get(phase, frozenset()) and not _kinds(error) & _ACCIDENTS
    return Failure(Trouble.REFUSAL if refuses and real(raised) else Trouble.CRASH, cause_of(error, phase))


def internal(error: Error, phase: str) -> Failure:
    message = f"{error.type}: {error.message}; this says nothing of the device"
    return Failure(
        Trouble.INTERNAL, Cause(type="InternalError", message=message, phase=phase, traceback=error.traceback)
    )


def not_loaded(raised: Raised, phase: str) -> Cause:
    """A failed import, by the symbol and the file. A plugin may have wrapped the error in one of its own."""
    error = next(filter(drift.is_drift, raised.chain), real(raised) or raised.chain[0])
    return cause_of(error, phase, drift.finding(error))


def cause_of(error: Error, phase: str, message: str | None = None) -> Cause:
    message = (message or error.message).strip()
    frames = re.findall(r'File "([^"]+)", line (\d+), in (\S+)', error.traceback)
    if not message and frames:
        file, line, function = frames[-1]
        message = f"raised in {function} ({Path(file).name}:{line})"
    return Cause(type=error.type, message=message, phase=phase, traceback=error.traceback, bases=error.bases)


def exit_cause(who: str, returncode: int | None, phase: str) -> Cause:
    """With no return code, the job's keeper was killed, and the job with it."""
    returncode = -signal.SIGKILL if returncode is None else returncode
    if returncode >= 0:
        ending = "as it shut down" if phase == "shutdown" else "and gave no complete result"
        return Cause(type="Exit", message=f"{who} exited with code {returncode} {ending}", phase=phase)
    name = next((each.name for each in signal.Signals if each == -returncode), f"signal {-returncode}")
    return Cause(type=name, message=f"{who} was killed by {name} ({signal.strsignal(-returncode)})", phase=phase)


def _is_out_of_memory(error: Error) -> bool:
    said = error.message.split("[type=")[0]  # Pydantic's errors go on to quote every argument.
    return bool({"MemoryError", "OutOfMemoryError"} & _kinds(error) or _MEMORY.search(said))


def _kinds(error: Error) -> set[str]:
    return {error.type, *error.bases}
