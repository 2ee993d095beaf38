"""From what a job left behind to the first real error, and from that to a status."""

from __future__ import annotations

import contextlib
import re
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.matrix.vocabulary import Status
from harness.results.record import Cause
from harness.run import doctor_drift

Note = dict[str, Any]

# What vLLM, or a peer, says when the real failure was in another process.
_WRAPPER_TYPES = frozenset({"EngineDeadError", "EngineGenerateError", "CancelledError"})
_WRAPPER = re.compile(
    r"Engine core initialization failed|WorkerProc initialization failed|Worker failed with error|Executor failed"
    r"|Call to \w+ method failed|Server shutting down|^cancelled$|Connection (closed|reset) by (peer|remote)"
)
_FATAL_LOGGER = re.compile(r"engine|executor")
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


def from_error(error: Note, notes: Sequence[Note], phase: str) -> tuple[Status, Cause]:
    """Judge the exception that the job's main process met. `notes` are those of the phase that it met it in."""
    if not _real(error) and (found := from_notes(notes, phase)):
        return found
    return _judge(error, phase)


def from_notes(notes: Sequence[Note], phase: str) -> tuple[Status, Cause] | None:
    """The first failure of any other process of the job."""
    for note in notes:
        if "returncode" in note:
            if note["returncode"] != -signal.SIGTERM:
                return "crashed", _exit("an engine process", note["returncode"], phase)
        elif _FATAL_LOGGER.search(note["logger"]) and _real(note):
            return _judge(note, phase)
    return None


def from_exit(returncode: int | None, phase: str) -> tuple[Status, Cause]:
    return "crashed", _exit("the engine", -signal.SIGKILL if returncode is None else returncode, phase)


def unloaded_plugin(notes: Sequence[Note]) -> Cause | None:
    """vLLM logs a plugin that fails to load and goes on without it, so the case would test something else."""
    for note in notes:
        if note.get("logger") == "vllm.plugins":
            cause = _judge(note, "import")[1]
            return cause.model_copy(update={"message": f"{note['text']}: {cause.message}"})
    return None


def not_loaded(error: Note, phase: str) -> Cause:
    """A failed import, by the symbol and the file. A plugin may have wrapped the error in one of its own."""
    links: list[Note] = error["chain"]
    link = next(filter(doctor_drift.is_drift, links), _real(error) or links[0])
    return _cause({**link, "message": doctor_drift.finding(link)}, phase)


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it booted."""
    with contextlib.suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def _real(error: Note) -> Note | None:
    links: list[Note] = error["chain"]
    return next((x for x in links if x["type"] not in _WRAPPER_TYPES and not _WRAPPER.search(x["message"])), None)


def _judge(error: Note, phase: str) -> tuple[Status, Cause]:
    for link in error["chain"]:
        if _MACHINE_AT_FAULT.search(link["message"]):
            return "blocked", _cause(link, phase)
        # Pydantic's errors go on to quote every argument.
        if {"MemoryError", "OutOfMemoryError"} & _kinds(link) or _MEMORY.search(link["message"].split("[type=")[0]):
            return "out_of_memory", _cause(link, phase)
    link = _real(error) or error["chain"][0]
    if phase == "import" or doctor_drift.broken_plugin(link):
        return "blocked", not_loaded(error, phase)
    refusals = {
        "call": {"ValueError", "NotImplementedError", "RuntimeError", "AssertionError"},
        "configure": {"ValueError", "NotImplementedError", "RuntimeError", "AssertionError"},
        "build": {"ValueError", "NotImplementedError"},
    }
    if _kinds(link) & refusals.get(phase, set()) and not _kinds(link) & _ACCIDENTS:
        return "rejected", _cause(link, phase)
    return "blocked" if phase == "prepare" else "crashed", _cause(link, phase)


def _kinds(link: Note) -> set[str]:
    return {link["type"], *link["bases"]}


def _cause(link: Note, phase: str) -> Cause:
    message = link["message"].strip()
    frames = re.findall(r'File "([^"]+)", line (\d+), in (\S+)', link["traceback"])
    if not message and frames:
        file, line, function = frames[-1]
        message = f"raised in {function} ({Path(file).name}:{line})"
    return Cause(type=link["type"], message=message, phase=phase, traceback=link["traceback"], bases=link["bases"])


def _exit(who: str, returncode: int, phase: str) -> Cause:
    if returncode >= 0:
        ending = "as it shut down" if phase == "shutdown" else "and gave no complete result"
        return Cause(type="Exit", message=f"{who} exited with code {returncode} {ending}", phase=phase)
    name = next((each.name for each in signal.Signals if each == -returncode), f"signal {-returncode}")
    return Cause(type=name, message=f"{who} was killed by {name} ({signal.strsignal(-returncode)})", phase=phase)
