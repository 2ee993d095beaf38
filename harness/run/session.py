"""Runs the cases of one pytest process, with retries, and confirms what a shortcut may have caused."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from harness.child.fingerprint import digest
from harness.matrix.case import Case
from harness.results.record import IN_COMPANY, CaseResult, Environment
from harness.results.redact import Redactor
from harness.run import expectation, records
from harness.run.attempt import attempt
from harness.run.context import Context
from harness.run.diagnosis.doctor import Doctor
from harness.run.failure import Failure, NoVerdict, Trouble
from harness.run.hooks import CaseHooks
from harness.run.kinds.protocol import Services
from harness.run.machine import Machine
from harness.run.models import Models
from harness.run.plan import Plan, make_plan
from harness.run.process.clock import Clock, OverBudget
from harness.run.process.launcher import Launcher
from harness.run.process.log import Log
from harness.run.references.transformers import Transformers
from harness.run.reuse import compile_cache
from harness.run.reuse.company import Company, companies
from harness.run.reuse.layer import Isolation, Reuse
from harness.run.tries import Finished, Try, finish, with_another

_TO_CONFIRM = frozenset({"crashed", "timeout", "leaked", "out_of_memory"})
_OVER_BUDGET = Failure(Trouble.UNFINISHED, reason="over the time budget")


@dataclass(frozen=True)
class Options:
    python: str
    model: str | None = None
    strict: bool = False
    isolate: bool = False
    retries: int = 0
    runner: str | None = None


class Session:
    def __init__(self, options: Options, packages: Collection[str]) -> None:
        """`packages` are those that the matrices have conditions on."""
        self._options = options
        self._launcher = launcher = Launcher(options.python)
        self.machine = Machine(launcher, packages)
        self._models = Models(launcher)
        self._reuse = Reuse(launcher)
        self._isolated = Services(Isolation(launcher), Transformers(launcher, self.machine.host.env), Doctor(launcher))
        self._first = self._isolated if options.isolate else replace(self._isolated, layer=self._reuse)
        self._companies: dict[str, Company] = {}
        self._budget_end = math.inf
        self._environment: str | None = None
        compile_cache.prune(compile_cache.root(self.machine.host.env))

    def begin(self, cases: Iterable[Case], revisions: Mapping[str, str], budget_end: float) -> None:
        """`cases` are to run. `revisions` are those that a resumed run has used. `budget_end` is monotonic."""
        if not self._options.isolate:
            with_workloads = (case for case in cases if "workload" in case.axes)
            self._companies = companies(make_plan(case, self.machine, self._options.model) for case in with_workloads)
        self._models.pinned.update(revisions)
        self._budget_end = budget_end

    def close(self) -> None:
        self._isolated.transformers.close()
        self._reuse.forks.stop()
        self._launcher.close()

    def obstacle(self, case: Case) -> Failure | None:
        """Why a case cannot run on this machine, if that is known without trying."""
        try:
            make_plan(case, self.machine, self._options.model)
        except NoVerdict as none:
            return none.failure
        return None

    def environment(self) -> Environment:
        """Call it once every selected case's device has been looked at."""
        environment = Redactor(self.machine.host.env).record(self.machine.describe(self._options.runner))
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

    def blank(self, case: Case) -> CaseResult:
        record = records.blank(case)
        record.definition = digest([case.definition(), self._options.model])[:16]
        return record

    def redactor(self, case: Case) -> Redactor:
        given, defaults = case.given(), self.machine.hardware(case).device.defaults
        own = given.get("env", {}), given.get("late", {}).get("env", {}), given.get("engine", {})
        return Redactor(self.machine.host.env, defaults.env, defaults.engine, *own)

    def settled(self, case: Case, record: CaseResult) -> CaseResult:
        """A record, masked and with the outcome that today's rules and options give it."""
        self._settle(case, record)
        return self.redactor(case).record(record)

    def stopped(self, case: Case, failure: Failure) -> Finished:
        """The result of a case that does not get to run."""
        return Finished(self.settled(case, records.stopped(self._begun(case), failure)))

    def run(self, case: Case, hooks: CaseHooks, on_phase: Callable[[str], None], last_duration: float = 0) -> Finished:
        """Secrets are masked in all that it returns."""
        record = self._begun(case)
        clock = Clock(on_phase, self._budget_end)
        try:
            plan = make_plan(case, self.machine, self._options.model)
            if clock.budget_left() <= last_duration:
                raise OverBudget
            record = records.planned(record, plan)
            models = self._models.fetch(plan, clock)
            record.revisions, record.arguments = models.revisions, models.engine
            finished = finish(self._tries(record, Context(plan, models, clock, Log(), hooks)), self.redactor(case))
        except NoVerdict as none:
            finished = Finished(records.stopped(record, none.failure))
        except OverBudget:
            finished = Finished(records.stopped(record, _OVER_BUDGET))
        return replace(finished, record=self.settled(case, finished.record))

    def _begun(self, case: Case) -> CaseResult:
        return self.blank(case).model_copy(update={"environment": self._environment})

    def _settle(self, case: Case, record: CaseResult) -> None:
        versioned = any(rule.versions for rule in case.rules())
        versions = self.machine.packages(case.given().get("env")).versions if versioned else {}
        expectation.settle(record, case.rule(versions), self._options.strict)

    def _tries(self, planned: CaseResult, context: Context) -> list[Try]:
        def one(services: Services, company: Company | None = None) -> Try:
            log = Log(context.plan.settings.fallback_logs)
            tried = attempt(planned, replace(context, log=log, company=company), services)
            self._settle(context.plan.case, tried.record)
            return tried

        company = None if context.hooks.prepares_units else self._companies.get(planned.name)
        first = company and company.first_try(context.plan, planned, lambda: one(self._first, company))
        tries = [first or one(self._first)]
        # With a verdict in hand, the end of the budget stops only the further tries.
        with contextlib.suppress(OverBudget):
            if company and IN_COMPANY in tries[0].record.shortcuts and not company.vouches_for(tries[0].record):
                tries = with_another(tries, one(self._first))
            if self._in_doubt(context.plan, tries[-1].record):
                tries = with_another(tries, one(self._isolated))
            for _ in range(self._options.retries):
                if tries[-1].record.outcome in ("failed", "error"):
                    tries = with_another(tries, one(self._isolated))
        return tries

    def _in_doubt(self, plan: Plan, record: CaseResult) -> bool:
        """Whether a shortcut may be to blame, and a try without it can tell."""
        if not record.shortcuts or record.status not in _TO_CONFIRM:
            return False
        if record.status != "leaked":
            return True
        # Memory that stays even once the fork server is gone has leaked, whatever a second try would show.
        self._reuse.forks.stop()
        used = {use.unit for use in record.memory}
        return not any(plan.hardware.gate.stuck(unit, fresh=True) for unit in plan.units if unit.id in used)
