"""Puts a script together: its data, the run that fails, and the functions that it calls."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from harness.child.drivers.server.driver import ROUTES
from harness.child.protocol.actions import Abandon, Action, Generate, Sleep, UsersCode
from harness.child.protocol.requests import GREEDY
from harness.child.script.verdict import WRONG
from harness.results.record import CaseResult, Cause
from harness.results.redact import Redactor
from harness.run.check import Check
from harness.run.reproducer import fallbacks, sources
from harness.run.reproducer.calls import Calls
from harness.run.reproducer.inputs import Inputs, inputs
from harness.run.reproducer.literals import Code, Literals
from harness.run.reproducer.scene import NoScript, Scene

HAS_A_SCRIPT = frozenset({"wrong_output", "crashed", "timeout", "out_of_memory", "rejected", "fallback", "leaked"})
_HEAD = '''"""Shows a failure with vLLM alone: `python THIS_FILE`.

It exits 1 while the failure is there, 0 once it is gone, and 125 if something else goes wrong.
"""
'''
_PARTS = ("offline", "inputs", "verdict", "tokens", "features", "workers")
# Python's fault handler announces each of these, in whichever process gets it.
_FAULTS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL")
# Numbers, paths and secrets differ from one run or machine to the next.
_VARYING = re.compile(r"\S*[\d/*]\S*|\n")
_SHORTEST_SIGN = 12
_BUILDING = "building"


@dataclass
class _Run:
    """What the script's `run` does, and how its output shows the failure."""

    driver: str
    actions: Sequence[Action]
    lines: list[str] = field(default_factory=list)
    signs: list[str] = field(default_factory=lambda: [WRONG])
    fatal: bool = False


def write(record: CaseResult, scene: Scene, log: str, redactor: Redactor) -> str:
    """For a case whose status is one of `HAS_A_SCRIPT`. Raises `NoScript`."""
    if record.contract or scene.plan.settings.scripted():
        raise NoScript("a contract case runs a plugin's code under stubs, and builds no engine")
    if record.status == "leaked":
        raise NoScript("a leak shows only from outside the engine, in the vendor's own tool")
    literal, check = Literals(redactor.text), scene.findings.check
    asks_workers = record.status == "fallback" or bool(check and check.asks_workers)
    driver = _driver(record, scene, asks_workers)
    given = inputs(record, scene, redactor, _variables(driver, scene.actions(), asks_workers))
    calls = Calls(literal, driver, scene.plan.settings.workload.ranks, _ranks(record))
    if record.status == "fallback":
        run = _fallback(record, scene, calls)
    elif record.status == "wrong_output":
        run = _wrong_output(record, scene, calls, given)
    else:
        assert record.cause is not None
        run = _ending(record, record.cause, scene, calls, log)
    return _assembled(record, given, run, check, literal)


def _driver(record: CaseResult, scene: Scene, asks_workers: bool) -> str:
    # The server runs no function of ours in its workers. They are the same behind `LLM`.
    if scene.plan.settings.entrypoint == "server" and not asks_workers:
        return "server"
    if record.stage == "config" and _ranks(record) == 1:
        return "configuration"
    return "data_parallel" if _ranks(record) > 1 else "offline"


def _ranks(record: CaseResult) -> int:
    size = record.arguments.get("data_parallel_size")
    return size if isinstance(size, int) else 1


def _variables(driver: str, actions: Sequence[Action], asks_workers: bool) -> dict[str, str]:
    if asks_workers:
        return {"VLLM_ALLOW_INSECURE_SERIALIZATION": "1"}
    adapts = any(each.adapter for action in actions if isinstance(action, Generate) for each in action.requests)
    return ROUTES if driver == "server" and (adapts or any(isinstance(each, Sleep) for each in actions)) else {}


def _fallback(record: CaseResult, scene: Scene, calls: Calls) -> _Run:
    shown = fallbacks.shown(record, scene, calls.literal)
    actions = [each for each in scene.actions() if shown.needs_requests and not isinstance(each, (Abandon, UsersCode))]
    lines = ["engine = build(ARGUMENTS)", *shown.before, *calls.lines(actions), *shown.after]
    return _Run(calls.driver, actions, lines, [WRONG] * bool(shown.after) + [_sign(each) for each in shown.logged])


def _wrong_output(record: CaseResult, scene: Scene, calls: Calls, given: Inputs) -> _Run:
    check, actions = scene.findings.check, scene.actions()
    if check is None or record.cause is None:
        raise NoScript("the judge of this workload needs the harness")
    lines = ["engine = build(ARGUMENTS)", *calls.lines(actions, record.cause.step, check)]
    if check.remembered is not None:
        lines.append(f"reference = {_reference(check, scene, given, calls.literal)}")
    if check.code:
        lines.append(calls.literal.filled(check.code, *check.values))
    return _Run(calls.driver, actions, lines)


def _reference(check: Check, scene: Scene, given: Inputs, literal: Literals) -> Code:
    if not check.transformers_can_score:
        return literal.call("remembered", check.remembered)
    models = scene.models
    name = models.hub_names.get(models.reference, models.reference)
    overrides = given.arguments.get("hf_overrides")
    options = {"revision": models.revisions.get(name), "trust_remote_code": given.arguments.get("trust_remote_code")}
    options = {key: value for key, value in options.items() if value}
    options |= overrides if isinstance(overrides, dict) else {}
    return literal.call("transformers", name, options)


def _ending(record: CaseResult, cause: Cause, scene: Scene, calls: Calls, log: str) -> _Run:
    """A crash, a hang or a refusal."""
    actions, timeouts = scene.actions(), scene.plan.settings.timeouts
    phases = {
        "build": [f"say({_BUILDING!r})", "engine = build(ARGUMENTS)"],
        "generate": list(calls.lines(actions)),
        "shutdown": ["say('shutdown')", "shut_down(engine)"] * (cause.phase == "shutdown"),
    }
    phase = cause.phase if cause.phase in phases else "build"
    if record.status == "timeout":
        phases[phase].insert(0, f"faulthandler.dump_traceback_later({getattr(timeouts, phase):g}, exit=True)")
        phases[phase] += ["faulthandler.cancel_dump_traceback_later()"] * (phase != "shutdown")
    run = _Run(calls.driver, actions, [line for lines in phases.values() for line in lines])
    if record.status == "timeout":
        run.signs = ["Timeout ("]
    elif cause.type in _FAULTS:
        # A library may have put its own handler in the place of Python's, as TVM's does.
        run.signs = ["Fatal Python error", "Segfault encountered", f"killed by {cause.type}"]
    elif cause.type == "Exit" or cause.type.startswith("SIG"):
        # It says nothing as it goes, so all that can be asked is that it got as far.
        reached = {"build": _BUILDING, "generate": cause.step or _BUILDING, "shutdown": "shutdown"}[phase]
        run.signs, run.fatal = [f"reproduce: {reached}"], True
    else:
        run.signs, run.fatal = [_sign(cause.message, log) or cause.type], True
    return run


def _sign(message: str, log: str | None = None) -> str:
    """The longest part of a message that will be the same next time. With a `log`, one that the engine printed."""
    parts = [part.strip() for part in _VARYING.split(message)]
    if log is not None:
        parts = [part for part in parts if len(part) >= _SHORTEST_SIGN and part in log]
    return max(parts, key=len, default="")[:200]


def _assembled(record: CaseResult, given: Inputs, run: _Run, check: Check | None, literal: Literals) -> str:
    seen = record.cause.message if record.cause else "; ".join(record.fallbacks)
    notes = [f"Case: {literal(record.name)}", f"Seen: {record.status}, {literal(seen[:500])}"]
    notes += [f"Left out, as secret: {literal(given.withheld)}"] * bool(given.withheld)
    data = [
        "# A variable that is set already keeps its value.",
        literal.table("ENVIRONMENT", given.environment),
        literal.table("ARGUMENTS", given.arguments),
    ]
    if generating := [action for action in run.actions if isinstance(action, Generate)]:
        sampling = {**GREEDY, "logprobs": generating[0].logprobs, **(check.sampling if check else {})}
        data += ["# What each request asks for, unless it says otherwise.", f"SAMPLING = {literal(sampling)}"]
    data += ["# What the engine prints while the failure is there.", f"SIGNS = {literal(run.signs)}"]
    body = "\n".join(data) + "\n\n\ndef run() -> None:\n" + _indented(run.lines)
    verdict = literal.call("main", Code("run"), Code("SIGNS"), **{"fatal": True} if run.fatal else {})
    tail = f'if __name__ == "__main__":\n    sys.exit({verdict})\n'
    found = sources.needed_by(f"{body}\n{tail}", [run.driver, *_PARTS])
    imports = sorted(found.imports, key=lambda line: (line.startswith("from"), line))
    head = [_HEAD, *(f"# {note}" for note in notes), "", "from __future__ import annotations", "", *imports, ""]
    return "\n\n\n".join(filter(None, ["\n".join([*head, body]), "\n".join(found.constants), *found.functions, tail]))


def _indented(lines: Iterable[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")
