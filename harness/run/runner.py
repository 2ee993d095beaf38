"""Takes a case from its settings to its record, with retries, and confirms what a shortcut may have caused."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone

from harness.child.fingerprint import digest
from harness.matrix.case import Case
from harness.matrix.settings import stubbed
from harness.matrix.vocabulary import WORKING
from harness.results import record as records
from harness.results.record import CaseResult, Environment
from harness.results.redact import Redactor
from harness.run import compile_cache, effective, expectation
from harness.run.attempt import Attempt, Tools
from harness.run.clock import Clock, OverBudget
from harness.run.doctor import Doctor
from harness.run.launcher import Launcher
from harness.run.machine import Machine
from harness.run.models import Models
from harness.run.plan import NoVerdict, Plan, make_plan
from harness.run.reference import Reference

TAIL_LINES = 40
TAIL_CHARACTERS = 4000
_TO_CONFIRM = frozenset({"crashed", "timeout", "leaked", "out_of_memory"})


@dataclass(frozen=True)
class Options:
    python: str
    model: str | None = None
    strict: bool = False
    isolate: bool = False
    retries: int = 0
    runner: str | None = None


@dataclass(frozen=True)
class Finished:
    """Secrets are masked in all of it."""

    record: CaseResult
    logs: dict[str, str] = field(default_factory=dict)
    """Path within the report folder to text."""


def blank(case: Case) -> CaseResult:
    """The record of a case that has not run."""
    given = case.given()
    return CaseResult(
        matrix=case.matrix.name,
        id=case.id,
        axes=case.axes,
        status="not_run",
        reason="interrupted: the run ended before this case did",
        stage=given.get("stage", "generate"),
        contract=given.get("contract", False),
        stubs=stubbed(given),
        requested=dict(case.modes(given.get("engine", {}))),
    )


class Runner:
    def __init__(self, options: Options, packages: Collection[str]) -> None:
        """`packages` are those that the matrices have conditions on."""
        self._options = options
        launcher = Launcher(options.python)
        self.machine = Machine(launcher, packages)
        self._models = Models(launcher)
        self._budget_end = math.inf
        self._tools = Tools(launcher, Reference(launcher, self.machine.host.env), Doctor(launcher))
        self.redactor = Redactor(self.machine.host.env)
        self._environment: str | None = None
        compile_cache.prune(compile_cache.root(self.machine.host.env))

    def begin(self, revisions: Mapping[str, str], budget_end: float) -> None:
        """`revisions` are those that a resumed run has used. `budget_end` is on the monotonic clock."""
        self._models.pinned.update(revisions)
        self._budget_end = budget_end

    def close(self) -> None:
        self._tools.reference.close()
        self._tools.launcher.close()

    def obstacle(self, case: Case) -> NoVerdict | None:
        """Why a case cannot run on this machine, if that is known without trying."""
        try:
            make_plan(case, self.machine, self._options.model)
        except NoVerdict as none:
            return none.with_traceback(None)
        return None

    def environment(self) -> Environment:
        """Call it once every selected case's device has been looked at."""
        environment = self.redactor.record(self.machine.describe(self._options.runner))
        self._environment = environment.id
        return environment

    def prefetch(self, cases: Iterable[Case], on_phase: Callable[[str], None]) -> None:
        """Fetch every model now, so that a hub that fails in the night costs no case."""
        clock = Clock(on_phase, self._budget_end)
        for case in cases:
            with contextlib.suppress(NoVerdict, OverBudget):
                plan = make_plan(case, self.machine, self._options.model)
                if plan.settings.stage != "call":
                    self._models.fetch(plan, clock)

    def definition(self, case: Case) -> str:
        return digest([case.definition(), self._options.model])[:16]

    def settle(self, case: Case, record: CaseResult) -> None:
        """Decide a record's outcome by the case's rules."""
        versioned = any(rule.versions for rule in case.rules())
        versions = self.machine.packages(case.given().get("env")).versions if versioned else {}
        expectation.settle(record, case.rule(versions), self._options.strict)

    def resettle(self, case: Case, record: CaseResult) -> CaseResult:
        """A record, masked and with the outcome that today's rules and options give it."""
        self.settle(case, record)
        given = case.given()
        return Redactor(self.machine.host.env, given.get("env", {}), given.get("engine", {})).record(record)

    def run(self, case: Case, on_phase: Callable[[str], None], last_duration: float = 0) -> Finished:
        record = blank(case)
        record.definition, record.environment = self.definition(case), self._environment
        clock = Clock(on_phase, self._budget_end)
        try:
            plan = make_plan(case, self.machine, self._options.model)
            if clock.budget_left() <= last_duration:
                raise OverBudget
            return self._tries(plan, record, clock)
        except NoVerdict as none:
            record.status, record.cause, record.reason = none.status, none.cause, str(none)
        except OverBudget:
            record.left_out, record.reason = "budget", "over the time budget"
        return Finished(self.resettle(case, record))

    def _tries(self, plan: Plan, base: CaseResult, clock: Clock) -> Finished:
        base.model, base.requested = plan.model or None, effective.requested(plan)
        base.env = {name: value for name, value in plan.env.items() if value is not None}
        fetched = self._models.fetch(plan, clock)
        base.revisions, base.arguments = fetched.revisions, fetched.engine
        tries: list[tuple[CaseResult, str]] = []

        def attempt(isolate: bool) -> tuple[CaseResult, str]:
            record = base.model_copy(deep=True)
            record.started, start = datetime.now(timezone.utc), time.monotonic()
            attempt = Attempt(record, plan, fetched, self._tools, clock, isolate)
            attempt.run()
            record.phases, record.duration = clock.take(), round(time.monotonic() - start, 3)
            self.settle(plan.case, record)
            return record, attempt.log.text()

        tries.append(attempt(self._options.isolate))
        # With a verdict in hand, the end of the budget stops only the further tries.
        with contextlib.suppress(OverBudget):
            if self._in_doubt(plan, tries[0][0]):
                self._try_again(tries, attempt)
            for _ in range(self._options.retries):
                if tries[-1][0].outcome in ("failed", "error"):
                    self._try_again(tries, attempt)
        return self._finish(plan, tries)

    def _in_doubt(self, plan: Plan, record: CaseResult) -> bool:
        """Whether a shortcut may be to blame, and a try without it can tell."""
        if not record.shortcuts or record.status not in _TO_CONFIRM:
            return False
        if record.status != "leaked":
            return True
        # Memory that stays even once the fork server is gone has leaked, whatever a second try would show.
        self._tools.launcher.stop_servers()
        used = {use.unit for use in record.memory}
        return not any(plan.hardware.gate.stuck(unit, fresh=True) for unit in plan.units if unit.id in used)

    def _try_again(
        self, tries: list[tuple[CaseResult, str]], attempt: Callable[[bool], tuple[CaseResult, str]]
    ) -> None:
        """Try without shortcuts. A try that could not start leaves the status before it standing."""
        again = attempt(True)
        could_not_start = again[0].status == "blocked" and tries[-1][0].status != "blocked"
        tries.insert(-1 if could_not_start else len(tries), again)

    def _finish(self, plan: Plan, tries: list[tuple[CaseResult, str]]) -> Finished:
        redactor = Redactor(self.machine.host.env, plan.env, plan.settings.late.env, plan.engine)
        stem = f"logs/{plan.case.matrix.name.replace('/', '-')[:60]}/{plan.case.id.replace('/', '-')[:150]}"
        stem = f"{stem.encode()[:200].decode(errors='ignore')}-{digest(plan.case.name)[:6]}".replace("..", "_")
        logs = {}
        for number, (record, text) in enumerate(tries, 1):
            if text:
                record.log = f"{stem}.log" if number == len(tries) else f"{stem}.attempt-{number}.log"
                logs[record.log] = redactor.text(text)
        *earlier, record = (record for record, _ in tries)
        fields = set(records.Attempt.model_fields)
        record.attempts = [records.Attempt(**each.model_dump(include=fields)) for each in earlier]
        good = record.outcome == "passed" or record.status in WORKING
        record.flaky = good and any((each.status, each.outcome) != (record.status, record.outcome) for each in earlier)
        if record.log:
            record.log_tail = "\n".join(logs[record.log].splitlines()[-TAIL_LINES:])[-TAIL_CHARACTERS:]
        return Finished(redactor.record(record), logs)
