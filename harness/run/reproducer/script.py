"""Puts a script together: its data, the function that drives the engine, and the source that these need.

The script reproduces the failure of a case, which is one test of a matrix. The status `rejected` means that vLLM
refused on purpose, and `fallback` that it ran something other than what was asked. An action is a recorded call to the
engine, and a judge is a function that checks output. `literal` turns values and calls into source, and `redactor` masks
secrets.
"""

from __future__ import annotations

import ast
import dataclasses
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.child.connectors import keep_on_loopback
from harness.child.drivers.choice import driver_for
from harness.child.drivers.data_parallel import DataParallel
from harness.child.drivers.offline import Offline
from harness.child.drivers.pair import Pair
from harness.child.exceptions import EngineStalled
from harness.child.loopback import restrict_listeners
from harness.judging.scoring import judge_form, judge_tokens
from harness.results.fallbacks import LOGGED, to_reproduce
from harness.results.record import CaseResult, Cause
from harness.results.redact import Redactor
from harness.run.planning import roles
from harness.run.reproducer.actions import action_lines
from harness.run.reproducer.bundle import Bundle
from harness.run.reproducer.details import AttemptDetails, NoScript
from harness.run.reproducer.fallbacks import fallback_check
from harness.run.reproducer.judging import judge_lines
from harness.run.reproducer.literals import Code, Literals
from harness.run.reproducer.modules import HARNESS
from harness.run.reproducer.portable import ScriptInputs, script_inputs
from harness.run.reproducer.prompts import TEXT
from harness.script.configuration import ConfigurationOnly
from harness.script.main import WRONG, main, save_output, say, set_deadline
from harness.script.parents import MemoryReadingParent, ScriptParent
from harness.script.ray import start_ray

HAS_A_SCRIPT = frozenset({"wrong_output", "crashed", "timeout", "out_of_memory", "rejected", "fallback", "leaked"})
_DOCSTRING = '''"""Shows a failure with vLLM alone: `python THIS_FILE`.

It exits 1 while the failure is there, 0 once it is gone, and 125 if something else goes wrong.
`run` has all that is done to the engine. The rest is copied from the code that found the failure.
"""'''
_SCRIPT_GLOBALS = ("ENVIRONMENT", "ARGUMENTS", "run", "judge", "configuration", "model_info", "name", "value")
_SCRIPT_LOCALS = ("driver", "engine", "output", "settings", "reference", TEXT)
# Python's fault handler announces each of these signals, in whichever process gets it.
_FATAL_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL")
# Numbers, paths and masked secrets differ from one run or machine to the next.
_VARYING = re.compile(r"\S*[\d/*]\S*|\n")
# A part of a message with fewer characters could be printed by a healthy run too.
_SHORTEST_SYMPTOM = 12


@dataclass
class _Body:
    """What a script does, and how it recognises the failure."""

    run: list[str]
    judge: list[str] = field(default_factory=list)
    symptoms: list[str] = field(default_factory=list)
    """The failure is there if the engine prints one of these."""
    is_fatal: bool = False
    """Whether the engine must also end early for the failure to be there."""


def write(record: CaseResult, details: AttemptDetails, log: str, redactor: Redactor) -> str:
    """The script of a case whose status is in `HAS_A_SCRIPT`. Raises `NoScript` if there cannot be one."""
    if record.contract or details.plan.settings.is_contract_case():
        raise NoScript("a contract case runs a plugin's code under stubs, and builds no engine")
    if (
        (wrong := details.wrong)
        and not wrong.judge
        and wrong.workload
        and wrong.workload.repeats_for(details.plan.settings)
    ):
        raise NoScript("it shows only over all rounds of the workload, and a script repeats one")
    if record.status == "leaked":
        raise NoScript("a leak shows only from outside the engine, in the vendor's own tool")
    return _Writer(record, details, redactor).script(log)


class _Writer:
    def __init__(self, record: CaseResult, details: AttemptDetails, redactor: Redactor) -> None:
        self._record, self._details, self._redactor = record, details, redactor
        self._bundle = Bundle((*_SCRIPT_GLOBALS, *_SCRIPT_LOCALS))
        """Collects the source to copy into the script. It is given the names that the script itself uses."""
        self._literal = Literals(redactor.text, self._bundle, details.models)
        wrong = details.wrong  # What was wrong with the output, if anything.
        sleeps = any(action.method == "sleep" and details.is_judged(action) for action in details.actions())
        self._measures_memory = sleeps and wrong is not None and wrong.judge not in (judge_tokens, judge_form)
        # A line that the server logged must be looked for on the server. A `stage: config` case starts none.
        only_logged = record.stage != "config" and all(line.startswith(LOGGED) for line in to_reproduce(record))
        self._calls_workers = (record.status == "fallback" and not only_logged) or self._measures_memory

    def script(self, log: str) -> str:
        record, literal = self._record, self._literal
        if record.status == "fallback":
            body = self._for_a_fallback()
        elif record.status == "wrong_output":
            body = self._for_wrong_output()
        else:
            assert record.cause is not None
            body = self._for_an_early_end(record.cause, log)
        options = {"symptoms": body.symptoms, "is_fatal": body.is_fatal, "judge": body.judge and Code("judge")}
        call_of_main = literal.call(main, Code("run"), **{name: value for name, value in options.items() if value})
        # This call is at the top level, because a worker that vLLM spawns runs only that part of the script.
        # It makes the engine listen only on the loopback address.
        on_loopback = literal.call(restrict_listeners)
        # vLLM sends a function to its workers only with this environment variable.
        variables = {"VLLM_ALLOW_INSECURE_SERIALIZATION": "1"} if self._calls_workers else {}
        inputs = script_inputs(record.arguments, self._details, self._redactor, variables)
        arguments = literal.table("ARGUMENTS", inputs.arguments)
        made: list[str] = [on_loopback, *([literal.call(keep_on_loopback)] if self._details.plan.prefill else [])]
        if not all(model.is_known_to_vllm for model in self._details.models.by_folder.values()):
            # The arguments then call the function that makes a model, so they must come after its definition.
            made, arguments = [*made, arguments], "# ARGUMENTS is at the end of this file."
        functions = [_function("run()", body.run), *([_function("judge(output)", body.judge)] if body.judge else [])]
        self._bundle.add_methods_for("\n".join(functions))
        functions += self._facts_about_the_engine("\n".join(functions))
        ending = f'if __name__ == "__main__":\n    sys.exit({call_of_main})\n'
        return "\n\n\n".join([self._head(inputs, arguments), *functions, *self._copied_sources(), *made, ending])

    def _build(self) -> list[str]:
        """The lines that create the driver: the object that builds the engine and passes requests to it."""
        settings = self._details.plan.settings
        # A script cannot send a function to the server's workers. So it uses `LLM`, which has the same workers.
        driver: Any = driver_for("offline" if self._calls_workers else settings.entrypoint, self._record.arguments)
        if self._record.stage == "config" and driver is Offline:  # Such a case builds no engine.
            driver = ConfigurationOnly
        lines: list[str] = [self._literal.call(say, "build")]
        engine = self._details.plan.engine
        if engine.uses_ray() and self._record.stage != "config":
            lines.append(self._literal.call(start_ray, engine.unit_count))
        ranks = [settings.workload.ranks] if driver is DataParallel else []  # How much work the last rank gets.
        pair = self._pair(driver)
        return [*lines, f"driver = {self._literal.call(Pair if pair else driver, Code('ARGUMENTS'), *ranks, **pair)}"]

    def _pair(self, decode_driver: Any) -> dict[str, Any]:
        """The further arguments of `Pair`, if the case has a prefill and a decode engine."""
        plan, reported = self._details.plan, self._details.observation.engine_arguments
        if not (plan.prefill and reported and reported.prefill) or self._record.stage == "config":
            return {}
        differing = roles.difference(plan.environment(), plan.prefill.environment())
        inputs = script_inputs(reported.prefill, self._details, self._redactor, {})
        variables = {name: value for name, value in differing.items() if self._redactor.text(str(value)) == str(value)}
        entrypoint = "offline" if self._calls_workers else plan.settings.entrypoint
        drivers = driver_for(entrypoint, reported.prefill), decode_driver
        return {"prefill": inputs.arguments, "variables": variables, "drivers": drivers}

    def _actions(self, *first_lines: str) -> list[str]:
        """The lines that repeat the workloads' calls. Each workload begins with `first_lines`."""
        literal, actions = self._literal, self._details.actions()
        if self._calls_workers and self._details.plan.settings.entrypoint == "server":
            # A check or a workload that used the server's OpenAI client would fail on `LLM`.
            with_client = {action.workload for action in actions if action.method == "llm"}
            actions = tuple(action for action in actions if action.workload not in with_client)
        # In a run, a workload can ask pytest's process for things such as memory readings. `parent` stands in for it.
        parent = (
            literal.call(MemoryReadingParent, Code("driver")) if self._measures_memory else literal.call(ScriptParent)
        )
        return list(action_lines(actions, self._details, literal, parent, first_lines))

    def _for_a_fallback(self) -> _Body:
        check = fallback_check(self._record, self._details, self._literal)
        actions = self._actions() if check.needs_requests else []
        # `check.before` and `check.after` are the lines around the requests. The latter print `WRONG` on a fallback.
        symptoms = [WRONG] * bool(check.after) + [_stable_part(line) for line in check.log_lines]
        return _Body([*self._build(), *check.before, *actions, *check.after, "driver.close()"], symptoms=symptoms)

    def _for_wrong_output(self) -> _Body:
        wrong = self._details.wrong
        assert wrong is not None
        run = [*self._build(), *self._actions(), self._literal.call(save_output, Code("output")), "driver.close()"]
        return _Body(run, judge_lines(wrong, self._details, self._literal, self._redactor))

    def _for_an_early_end(self, cause: Cause, log: str) -> _Body:
        """For a crash, a hang or a refusal."""
        literal = self._literal
        phases = {
            "build": self._build(),
            "generate": self._actions(),
            "shutdown": [literal.call(say, "shutdown"), "driver.close()"],
        }
        phase = cause.phase if cause.phase in phases else "build"
        # A script's driver notices a stalled engine as the run's did, and raises the same error.
        is_timeout = self._record.status == "timeout" and cause.type != EngineStalled.__name__
        if is_timeout:
            deadline = literal.call(set_deadline, getattr(self._details.plan.settings.timeouts, phase))
            # In a run, each workload has the whole deadline.
            phases[phase] = self._actions(deadline) if phase == "generate" else [deadline, *phases[phase]]
            # A hang at shutdown may come as late as the exit of the process.
            phases[phase] += [literal.call(set_deadline, None)] * (phase != "shutdown")
        run = [line for lines in phases.values() for line in lines]
        if is_timeout:
            return _Body(run, symptoms=["Timeout ("])
        if cause.type in _FATAL_SIGNALS:
            # A library may have replaced Python's fault handler with its own, as TVM does.
            return _Body(run, symptoms=["Fatal Python error", "Segfault encountered", f"killed by {cause.type}"])
        if cause.type == "Exit" or cause.type.startswith("SIG"):
            # The process prints nothing as it ends. So the script checks only that it reached the same point.
            in_a_step = phase == "generate" and cause.step
            reached = f"vllm-matrix: {cause.step}" if in_a_step else f"reproduce: {phase.replace('generate', 'build')}"
            return _Body(run, symptoms=[reached], is_fatal=True)
        return _Body(run, symptoms=[_stable_part(cause.message, log) or cause.type], is_fatal=True)

    def _facts_about_the_engine(self, code: str) -> list[str]:
        """The functions `configuration` and `model_info`, if the code calls them."""
        configuration, resolved = self._details.observation.configuration, self._details.observation.resolved
        if "configuration()" not in code or not (configuration and resolved):
            return []
        # `scalars` has hundreds of vLLM's settings, so it is written only if the copied code reads it.
        scalars = configuration.scalars if "scalars" in self._bundle.attributes else {}
        facts = {"configuration()": dataclasses.replace(configuration, scalars=scalars), "model_info()": resolved.model}
        functions = [_function(signature, [f"return {self._literal(value)}"]) for signature, value in facts.items()]
        self._bundle.add_methods_for("\n".join(functions))
        return functions

    def _head(self, inputs: ScriptInputs, arguments: str) -> str:
        record, literal = self._record, self._literal
        seen = record.cause.message if record.cause else "; ".join(record.fallbacks)
        notes = [f"# Case: {literal(record.name)}", f"# Seen: {record.status}, {literal(seen[:500])}"]
        notes += [f"# Left out, as secret: {literal(inputs.withheld)}"] * bool(inputs.withheld)
        data = [
            literal.table("ENVIRONMENT", inputs.environment),
            arguments,
            "# A variable that is already set keeps its value.",
            "for name, value in ENVIRONMENT.items():",
            "    if os.environ.setdefault(name, value) != value:",
            "        print(f'reproduce: {name} is already set, so it has another value than in the case')",
        ]
        # Other packages are imported last, because they may read the environment variables.
        blocks = [
            [_DOCSTRING],
            notes,
            ["from __future__ import annotations"],
            self._bundle.imports(standard=True),
            data,
        ]
        return "\n\n".join("\n".join(block) for block in (*blocks, self._bundle.imports(standard=False)) if block)

    def _copied_sources(self) -> Iterator[str]:
        for path, text in self._bundle.sources():
            if path.is_relative_to(HARNESS):
                yield f"# From {path.relative_to(HARNESS)} of vllm-matrix.\n{text}"
            else:
                yield f"# From {self._literal(path.name)}.\n{self._without_secrets(path, text)}"

    def _without_secrets(self, path: Path, source: str) -> str:
        """A vendor's code may keep an API key in a constant, and scripts are published with the report."""
        for node in ast.walk(ast.parse(source, path)):
            match node:
                case (
                    ast.Assign([ast.Name(name)], ast.Constant(str(value)))
                    | ast.AnnAssign(ast.Name(name), _, ast.Constant(str(value)))
                    | ast.keyword(name, ast.Constant(str(value)))
                ):
                    self._redactor.add({str(name): value})
                case ast.Dict(keys, values):
                    for key, item in zip(keys, values, strict=True):
                        if isinstance(key, ast.Constant) and isinstance(item, ast.Constant):
                            self._redactor.add({str(key.value): item.value})
        return self._redactor.text(source)


def _function(signature: str, lines: Iterable[str]) -> str:
    return f"def {signature}:\n" + textwrap.indent("\n".join(lines), "    ")


def _stable_part(message: str, log: str | None = None) -> str:
    """The longest part of a message that will be the same next time. With a `log`, it must have been printed there."""
    parts = [part.strip() for part in _VARYING.split(message)]
    if log is not None:
        parts = [part for part in parts if len(part) >= _SHORTEST_SYMPTOM and part in log]
    return max(parts, key=len, default="")[:200]
