"""Whether vLLM and its plugins load in the engine's interpreter. Each fault is told once, however many it breaks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from harness.results.record import Cause
from harness.run import causes, doctor_drift
from harness.run.clock import Clock
from harness.run.job import Event, Expired
from harness.run.launcher import Launcher
from harness.run.log import Log
from harness.run.machine import Packages
from harness.run.plan import GENERAL_PLUGINS, PLATFORM_PLUGINS

LOAD_SECONDS = 600
"""For each thing that is loaded."""

Point = dict[str, str]


@dataclass(frozen=True)
class Observation:
    state: Literal["ok", "note", "problem"]
    subject: str
    detail: str = ""


class Doctor:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._unregistered: dict[tuple[tuple[str, str], ...], Cause | None] = {}

    def examine(self, packages: Packages, env: Mapping[str, str]) -> Iterator[Observation]:
        """Each platform plugin is loaded in a process of its own, so that one cannot hide another's fault."""
        platforms, general = (_allowed(packages, group, env) for group in (PLATFORM_PLUGINS, GENERAL_PLUGINS))
        for point in packages.plugins:
            if point not in platforms + general:
                yield Observation("note", f"plugin {point['name']}", "not loaded: VLLM_PLUGINS leaves it out")
        active, loaded = [], False
        # With no platform plugin that works, vLLM and the general plugins are still to be tried.
        for chosen in [*([point] for point in platforms), []]:
            if not chosen and loaded:
                break
            names = ",".join(point["name"] for point in chosen + general)
            events = list(self._attempts(chosen, general, {**env, "VLLM_PLUGINS": names}, Clock(), False))
            active += [event["name"] for event in events if event["kind"] == "platform plugin" and event.get("value")]
            loaded |= any(event["kind"] == "vllm" and "error" not in event for event in events)
            for event in events:
                yield _observation(event, events, chosen)
        if len(active) > 1:
            detail = f"{' and '.join(active)} are in conflict, as vLLM takes only one; choose with VLLM_PLUGINS"
            yield Observation("problem", "platform plugins", detail)

    def unregistered(self, packages: Packages, env: Mapping[str, str], clock: Clock) -> Cause | None:
        """The error of a platform plugin that vLLM passed over in silence, and so started on another platform."""
        key = tuple(sorted(env.items()))
        platforms = _allowed(packages, PLATFORM_PLUGINS, env)
        if platforms and key not in self._unregistered:
            errors = (event["error"] for event in self._attempts(platforms, [], env, clock, True) if "error" in event)
            self._unregistered[key] = next((causes.not_loaded(error, "import") for error in list(errors)), None)
        return self._unregistered.get(key)

    def _attempts(
        self, platforms: list[Point], general: list[Point], env: Mapping[str, str], clock: Clock, register_only: bool
    ) -> Iterator[Event]:
        request = {"job": "doctor", "platforms": platforms, "general": general, "register_only": register_only}
        trying: Event = {"kind": "vllm", "name": "the interpreter"}
        with self._launcher.start(request, env, Log()) as job:
            try:
                clock.enter("import", LOAD_SECONDS)
                while event := job.next(clock):
                    if event["event"] == "result":
                        return
                    if event["event"] == "trying":
                        trying = event
                        clock.enter("import", LOAD_SECONDS)
                    else:
                        yield event if event["event"] == "tried" else {**trying, "error": event}
                        if event["event"] == "error":
                            return
                job.close()
                cause = causes.from_exit(job.returncode, "import")[1]
                kind, message = cause.type, cause.message.replace("the engine", "the process")
            except Expired:
                kind, message = "Timeout", f"still loading after {LOAD_SECONDS} s"
        link = {"type": kind, "bases": [], "message": message, "traceback": ""}
        yield {**trying, "error": {"chain": [link]}}


def _allowed(packages: Packages, group: str, env: Mapping[str, str]) -> list[Point]:
    names = env["VLLM_PLUGINS"].split(",") if "VLLM_PLUGINS" in env else None
    return [point for point in packages.plugins if point["group"] == group and (not names or point["name"] in names)]


def _observation(event: Event, events: list[Event], chosen: list[Point]) -> Observation:
    kind = event["kind"]
    name = event["name"] or (f"of {chosen[0]['name']}" if chosen else "built in")
    subject = name if kind == "vllm" else f"{kind} {name}"
    if "error" not in event:
        return Observation("ok", subject, event["value"] or ("not active here" if kind == "platform plugin" else ""))
    cause = causes.not_loaded(event["error"], "import")
    state: Literal["note", "problem"] = "note" if _optional(event, events) else "problem"
    return Observation(state, subject, f"{cause.type}: {cause.message}")


def _optional(event: dict[str, Any], events: list[Event]) -> bool:
    """A class that is not the default may need a module that is absent, as long as another of its kind loads."""
    link = event["error"]["chain"][0]
    absent = link["type"] == "ModuleNotFoundError" and not doctor_drift.is_drift(link)
    another = any(other["kind"] == event["kind"] and "error" not in other for other in events)
    return event.get("default") is False and absent and another
