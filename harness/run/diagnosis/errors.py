"""Classifies one exception or one exit: a refusal, a crash, a lack of memory, a hardware fault or a harness bug.

A refusal is an error that vLLM or a plugin raises on purpose, for a configuration or request that it does not support.
A chain is an exception together with those that led to it. A phase is a part of a test case, such as `configure` (vLLM
resolves its configuration), `build` (it builds the engine) or `call` (a plugin's function is called).
"""

from __future__ import annotations

import re
import signal
from dataclasses import replace
from pathlib import Path

from harness.child import origin
from harness.child.exceptions import (
    CannotExercise,
    EngineStalled,
    PrefillEngineFailed,
    RequestRefused,
    ServerFailed,
    UnreadableVllm,
)
from harness.child.protocol.common import Error, Raised
from harness.devices.errors import ErrorPatterns, Meaning
from harness.judging.failure import Failure, FailureKind
from harness.results.record import Cause
from harness.run.diagnosis import import_errors

# vLLM and its workers raise these types and messages when the real failure was in another process.
_WRAPPER_TYPES = frozenset(
    {"EngineDeadError", "EngineGenerateError", "CancelledError", ServerFailed.__name__, PrefillEngineFailed.__name__}
)
_WRAPPER = re.compile(
    r"Engine core initialization failed|WorkerProc initialization failed|Worker failed with error|Executor failed"
    r"|Call to \w+ method failed|Server shutting down|^cancelled$|Connection (closed|reset) by (peer|remote)"
    # As a failed engine exits, it stops its workers after Ray has shut down (vllm/v1/executor/ray_executor_v2.py).
    r"|Ray has not been started yet"
)
FAILURE_KIND_OF = {
    Meaning.HARDWARE_FAULT: FailureKind.HARDWARE,
    Meaning.UNAVAILABLE: FailureKind.UNAVAILABLE,
    Meaning.OUT_OF_MEMORY: FailureKind.MEMORY,
    Meaning.CRASH: FailureKind.CRASH,
}
_CHECK_ERROR_TYPES = frozenset({"ValueError", "NotImplementedError", "RuntimeError", "AssertionError"})
# For each phase, the exception types that can be a refusal. During the build, a RuntimeError or an AssertionError is as
# likely to come from a kernel as from a check.
_REFUSALS = {
    "call": _CHECK_ERROR_TYPES,
    "configure": _CHECK_ERROR_TYPES,
    "build": frozenset({"ValueError", "NotImplementedError"}),
}


def real_error(raised: Raised) -> Error | None:
    """Return the first error of the chain that does not just report that another process failed."""
    for error in raised.chain:
        if error.type not in _WRAPPER_TYPES and not _WRAPPER.search(error.message):
            return error
    return None


def missed_a_step(raised: Raised) -> bool:
    """Whether the exception only shows that the output of an engine step (a forward pass) is missing.

    vLLM can drop a worker's error, and then fail on that step's output (`step_with_batch_queue` in engine/core.py).
    """
    error = raised.chain[0]
    return error.type == "KeyError" and "req_id_to_index[" in error.traceback


def classify(raised: Raised, phase: str, patterns: ErrorPatterns | None = None) -> Failure:
    """Return the failure for an exception in `phase`. `patterns` match the device's error messages."""
    meanings = [_meaning(link, patterns or ErrorPatterns()) for link in raised.chain]
    # A hardware fault anywhere in the chain explains the errors that follow it. So does a busy device or a lack of
    # memory.
    for decisive in ({Meaning.HARDWARE_FAULT}, {Meaning.UNAVAILABLE, Meaning.OUT_OF_MEMORY}):
        for link, meaning in zip(raised.chain, meanings, strict=True):
            if meaning in decisive:
                return Failure(FAILURE_KIND_OF[meaning], cause_of(link, phase))
    error = real_error(raised) or raised.chain[0]
    if error.type == CannotExercise.__name__:  # The test's requests cannot run on this model or engine.
        return Failure(FailureKind.UNAVAILABLE, cause_of(error, phase))
    if error.type == UnreadableVllm.__name__:
        return _unreadable(error, error.message, phase)
    if error.type == EngineStalled.__name__:
        return Failure(FailureKind.HANG, cause_of(error, phase))
    if error.type == RequestRefused.__name__:
        reason = raised.chain[:2][-1]
        # The server's answer has only the error's text.
        on_purpose = _is_on_purpose(replace(error, is_explicit=None) if reason is error else reason)
        refuses = on_purpose and Meaning.CRASH not in meanings
        return Failure(FailureKind.REFUSAL if refuses else FailureKind.CRASH, cause_of(reason, phase))
    if phase == "import" or import_errors.broken_plugin(error):
        return Failure(FailureKind.UNAVAILABLE, not_loaded(raised, phase))
    if error.raised_by_harness and _type_names(error) & {"AttributeError", "ImportError"}:
        return _unreadable(error, f"{error.type}: {error.message}", phase)
    if error.raised_by_harness:
        return internal(error, phase)
    if phase == "prepare":
        return Failure(FailureKind.UNAVAILABLE, cause_of(error, phase))
    is_a_check = bool(real_error(raised) and _type_names(error) & _REFUSALS.get(phase, frozenset()))
    refuses = is_a_check and _is_on_purpose(error) and Meaning.CRASH not in meanings
    return Failure(FailureKind.REFUSAL if refuses else FailureKind.CRASH, cause_of(error, phase))


def _unreadable(error: Error, why: str, phase: str) -> Failure:
    """Return the failure for a vLLM that lacks an internal which the harness uses."""
    message = (
        f"vllm-matrix cannot work with this release of vLLM: {why}; this says nothing of the device. "
        "Upgrade vllm-matrix, or use an earlier vLLM"
    )
    cause = Cause(type=UnreadableVllm.__name__, message=message, phase=phase, traceback=error.traceback)
    return Failure(FailureKind.UNAVAILABLE, cause)


def internal(error: Error, phase: str) -> Failure:
    """Return the failure for an error in the harness's own code, or in a user's workload or hook."""
    message = f"{error.type}: {error.message}; this says nothing of the device"
    return Failure(
        FailureKind.INTERNAL, Cause(type="InternalError", message=message, phase=phase, traceback=error.traceback)
    )


def not_loaded(raised: Raised, phase: str) -> Cause:
    """Return the cause for a failed import. The whole chain is searched, as a plugin may wrap the error in another."""
    error = next(filter(import_errors.is_missing_from_vllm, raised.chain), real_error(raised) or raised.chain[0])
    return cause_of(error, phase, import_errors.describe(error))


def cause_of(error: Error, phase: str, message: str | None = None) -> Cause:
    """Return the error as a result's cause. An error without a message gets the place where it was raised."""
    message = (message or error.message).strip()
    frames = re.findall(r'File "([^"]+)", line (\d+), in (\S+)', error.traceback)
    if not message and frames:
        file, line, function = frames[-1]
        message = f"raised in {function} ({Path(file).name}:{line})"
    return Cause(type=error.type, message=message, phase=phase, traceback=error.traceback, bases=error.bases)


def exit_cause(who: str, returncode: int | None, phase: str) -> Cause:
    """Return the cause for a process that ended without an exception. `who` names the process in the message.

    `returncode` is None if the process that supervises this one was killed, and this one with it.
    """
    returncode = -signal.SIGKILL if returncode is None else returncode
    if returncode >= 0:
        ending = "as it shut down" if phase == "shutdown" else "and gave no complete result"
        return Cause(type="Exit", message=f"{who} exited with code {returncode} {ending}", phase=phase)
    name = next((each.name for each in signal.Signals if each == -returncode), f"signal {-returncode}")
    return Cause(type=name, message=f"{who} was killed by {name} ({signal.strsignal(-returncode)})", phase=phase)


def _meaning(error: Error, patterns: ErrorPatterns) -> Meaning | None:
    # Pydantic appends every argument to its message, and one of those could match a pattern.
    text = error.message.split("[type=")[0]
    meaning = patterns.meaning(text)
    if meaning in (None, Meaning.CRASH) and {"MemoryError", "OutOfMemoryError"} & _type_names(error):
        return Meaning.OUT_OF_MEMORY
    return meaning


def _is_on_purpose(error: Error) -> bool:
    return origin.is_on_purpose(error.is_explicit, error.message, _type_names(error))


def _type_names(error: Error) -> set[str]:
    return {error.type, *error.bases}
