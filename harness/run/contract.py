"""The parent's side of a case that runs a plugin's code: what to ask of the job, and what its answer means."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from harness.matrix.contract import Check, Line, names, references
from harness.results.record import CaseResult, Cause
from harness.run import effective
from harness.run.engine import EngineRun
from harness.run.job import Event
from harness.run.log import Log
from harness.run.plan import Plan

MAX_SHOWN = 400
MAX_LINES = 5


def request(plan: Plan, engine: dict[str, Any]) -> dict[str, Any]:
    """Cases with the same `preload` and environment share one import."""
    settings = plan.settings
    given, used = settings.given(), settings.names_used()
    module, colon, _ = (settings.call.target or "" if settings.call else "").removeprefix("$").partition(":")
    vllm = bool(used & {"platform", "config"} or plan.unfit)
    package = module.partition(".")[0]
    cheap = package in sys.stdlib_module_names or (vllm and package in ("vllm", "torch"))
    return {
        "job": "contract",
        "preload": {
            "job": "contract",
            "stubs": given.get("stubs", {}),
            "vllm": vllm,
            "module": module if colon and not cheap else None,
        },
        "platform": plan.hardware.device.platform,
        "import_only": plan.unfit is not None,
        "configures": "config" in used,
        "engine": engine,
        "modes": plan.modes,
        **{key: given.get(key, {}) for key in ("late", "prepare", "assign", "call", "then")},
        "values": {
            path: [value, sorted(names(references([f"${path}", value])))]
            for path, value in settings.check.values.items()
        },
        "fallback_logs": settings.fallback_logs,
        "variables": list(settings.check.env),
    }


def conclude(record: CaseResult, plan: Plan, run: EngineRun, log: Log) -> None:
    """Fill in the record's status, and what it rests on."""
    settings, seen = plan.settings, run.result or {}
    record.env |= {name: value for name, value in settings.late.env.items() if value is not None}
    record.arguments = seen.get("arguments", record.arguments)
    if run.failure and run.failure[0] != "rejected":
        record.status, record.cause = run.failure
        return
    if plan.unfit:
        record.status, record.reason = "skipped", plan.unfit
        return
    record.evidence = {path: value["found"] for path, value in seen["values"].items() if "found" in value}
    if not run.failure:
        effective.compare(record, plan, effective.from_config(seen["settings"]) if "settings" in seen else {})
    matches = {p: line for p in settings.fallback_logs for _, line in reversed(seen["logs"]) if re.search(p, line)}
    record.fallbacks += [f"logged: {line}" for line in (log.matches | matches).values()]
    if differences := list(_differences(settings.check, seen)):
        if run.failure:
            differences.append(f"it refused with {run.failure[1].type}: {run.failure[1].message}")
        record.status = "wrong_output"
        record.cause = Cause(type="Mismatch", message="; ".join(differences), phase="check")
    elif run.failure:
        record.status, record.cause = run.failure
    else:
        record.status = "fallback" if record.fallbacks else "supported"


def _differences(check: Check, seen: Event) -> Iterator[str]:
    for path, value in seen["values"].items():
        if "error" in value:
            yield f"{path} should be {_shown(value['expected'])}, and cannot be read: {value['error']}"
        elif not _equal(value["found"], value["expected"]):
            yield f"{path} is {_shown(value['found'])}, and should be {_shown(value['expected'])}"
    for name, expected in check.env.items():
        if seen["env"][name] != expected:
            yield f"the variable {name} is {_shown(seen['env'][name])}, and should be {_shown(expected)}"
    logs: list[list[str]] = seen["logs"]
    unclaimed = [logged for logged in logs if not any(line.fits(*logged) for line in check.logs)]
    for line in check.logs:
        if not any(line.fits(*logged) for logged in logs):
            yield f"{_wanted(line)} should be logged, and there is {_lines(unclaimed) or 'no other line'}"
    if forbidden := [logged for logged in unclaimed if any(line.fits(*logged) for line in check.no_logs)]:
        yield f"{_lines(forbidden)} should not be logged"


def _equal(found: Any, expected: Any) -> bool:
    """Python's equality, except that true is not 1."""
    if isinstance(found, list) and isinstance(expected, list):
        return len(found) == len(expected) and all(map(_equal, found, expected))
    if isinstance(found, dict) and isinstance(expected, dict):
        return found.keys() == expected.keys() and all(_equal(found[key], expected[key]) for key in found)
    return bool(found == expected) and isinstance(found, bool) == isinstance(expected, bool)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_SHOWN else text[:MAX_SHOWN] + "..."


def _wanted(line: Line) -> str:
    return f"a line{' at level ' if line.level else ''}{' or '.join(line.level)} that matches {line.match!r}"


def _lines(logs: list[list[str]]) -> str:
    loudest = sorted(logs, key=lambda logged: logged[0] in ("debug", "info", "print"))
    return ", ".join(f"{level} {_shown(message)}" for level, message in loudest[:MAX_LINES])
