"""Follows one engine job through its phases, and says how it ended."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from harness.matrix.settings import Timeouts
from harness.matrix.vocabulary import Status
from harness.results.record import Cause
from harness.run import causes
from harness.run.clock import Clock
from harness.run.job import Event, Expired, Job

Failure = tuple[Status, Cause]


@dataclass
class EngineRun:
    platform: Event | None = None
    resolved: Event | None = None
    built: bool = False
    """Whether a build was started."""
    result: Event | None = None
    failure: Failure | None = None
    """With a `result`, this came while the engine shut down."""
    pids: set[int] = field(default_factory=set)


def follow(
    job: Job, clock: Clock, timeouts: Timeouts, platform: str | None, decide: Callable[[Event], dict[str, str] | None]
) -> EngineRun:
    """Run a job to its end, and close it.

    `decide` sees the resolved configuration, and returns the variables to build with, or None for no build.
    """
    run = EngineRun()
    kills = causes.oom_kills()
    with job:
        try:
            error = _converse(job, clock, timeouts, run, decide)
        except Expired:
            stacks = job.stacks()
            job.log.say(f"the {clock.phase} phase timed out\n{stacks}")
            message = f"the {clock.phase} phase passed its deadline of {clock.allowed:g} s"
            timeout = Cause(type="Timeout", message=message, phase=clock.phase, traceback=stacks)
            # A worker that failed may leave the rest waiting for ever. Then its error is the cause.
            run.failure = causes.from_notes(_recent(job, clock), clock.phase) or ("timeout", timeout)
        else:
            job.close()
            if error:
                run.failure = causes.from_error(error, _recent(job, clock), clock.phase)
            elif job.returncode or not (run.result or _stopped_early(run, platform)):
                noted = causes.from_notes(_recent(job, clock), clock.phase)
                run.failure = noted or causes.from_exit(job.returncode, clock.phase)
    run.pids = job.pids
    if run.failure and run.failure[1].type == "SIGKILL" and causes.oom_kills() > kills:
        run.failure = "out_of_memory", run.failure[1]
    if run.platform and platform not in (None, run.platform["name"]):
        message = (
            f"vLLM started on {run.platform['name'] or 'no platform'} ({run.platform['class']}), not on {platform}"
        )
        run.failure = "blocked", Cause(type="WrongPlatform", message=message, phase="import")
    if unloaded := causes.unloaded_plugin(job.notes()):
        run.failure, run.result = ("blocked", unloaded), None
    return run


def _stopped_early(run: EngineRun, platform: str | None) -> bool:
    return bool(run.resolved and not run.built) or bool(run.platform and platform not in (None, run.platform["name"]))


def _recent(job: Job, clock: Clock) -> list[dict[str, Any]]:
    # The job enters a phase a moment before we learn of it.
    return [note for note in job.notes() if note["time"] >= clock.entered - 1]


def _converse(
    job: Job, clock: Clock, timeouts: Timeouts, run: EngineRun, decide: Callable[[Event], dict[str, str] | None]
) -> Event | None:
    """Returns the job's error, if it ends with one."""
    while event := job.next(clock):
        kind = event["event"]
        if kind == "phase":
            allowed = {"generate": timeouts.generate, "call": timeouts.generate, "shutdown": timeouts.shutdown}
            clock.enter(event["name"], allowed.get(event["name"], timeouts.build))
        elif kind == "platform":
            run.platform = event
        elif kind == "resolved":
            run.resolved = event
            variables = decide(event)
            run.built = variables is not None
            job.send({"build": run.built, "env": variables})
        elif kind == "result":
            run.result = event
        elif kind == "error":
            return event
        if run.built:
            job.processes()
    return None
