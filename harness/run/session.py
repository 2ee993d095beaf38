"""Runs the cases of one pytest process, with retries, and confirms what a shortcut may have caused."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.child.fingerprint import digest
from harness.judging.failure import Failure, FailureKind, NoVerdict
from harness.matrix.cases.case import Case
from harness.results.reading import was_cut_off
from harness.results.record import IN_COMPANY, CaseResult, Environment, Speed
from harness.results.redact import Redactor
from harness.results.slowdowns import of_the_engine, slowdowns, timed
from harness.run.attempt import attempt
from harness.run.context import Context
from harness.run.deciding import expectation
from harness.run.diagnosis.doctor import Doctor
from harness.run.kinds.protocol import Services
from harness.run.models import Models
from harness.run.planning.lost_units import LostUnits
from harness.run.planning.machine import Machine
from harness.run.planning.plan import Plan, make_plan
from harness.run.process.clock import Clock, OverBudget
from harness.run.process.launcher import Launcher
from harness.run.process.log import Log
from harness.run.recording import records
from harness.run.recording.progress import Progress
from harness.run.recording.tries import Finished, Try, finish, with_a_repeat, with_another
from harness.run.references.transformers import Transformers
from harness.run.reserving import host_lock
from harness.run.reserving.hooks import CaseHooks
from harness.run.reserving.reservation import DEVICE_LOST, healthy_units
from harness.run.reuse import compile_cache
from harness.run.reuse.company import Company, companies
from harness.run.reuse.layer import Isolation, Reuse

_TO_CONFIRM = frozenset({"crashed", "timeout", "out_of_memory"})
_OVER_BUDGET = Failure(FailureKind.UNFINISHED, reason="over the time budget")


@dataclass(frozen=True)
class Options:
    python: str
    model: str | None = None
    strict: bool = False
    isolate: bool = False
    retries: int = 0
    runner: str | None = None


class Session:
    def __init__(self, options: Options, packages: Collection[str], lost: LostUnits | None = None) -> None:
        """`packages` are those that the matrices have conditions on."""
        self._options = options
        self._launcher = launcher = Launcher(options.python)
        self.machine = Machine(launcher, packages, lost)
        self.secrets = Redactor(self.machine.host.env, vars(options))
        """Of the environment, the options, and every case that has been seen."""
        self._models = Models(launcher)
        self._reuse = Reuse(launcher)
        self._isolated = Services(Isolation(launcher), Transformers(launcher, self.machine.host.env), Doctor(launcher))
        self._first = self._isolated if options.isolate else replace(self._isolated, layer=self._reuse)
        self._companies: dict[str, Company] = {}
        self._earlier_speeds: Mapping[str, list[Speed]] = {}
        self._budget_end = math.inf
        self._environment: str | None = None
        compile_cache.prune(compile_cache.root(self.machine.host.env))

    def begin(
        self, cases: Sequence[Case], revisions: Mapping[str, str], budget_end: float, speeds: Mapping[str, list[Speed]]
    ) -> None:
        """`cases` are to run. `revisions` are those that a resumed run has used. `budget_end` is monotonic.

        `speeds` are the baseline's figures, by the case's name.
        """
        self._earlier_speeds = speeds
        if any("speed" in case.given().get("workload", {}).get("run", ()) for case in cases):
            host_lock.enable()
        self._companies = self._companies_of(cases)
        self._models.pinned.update(revisions)
        self._budget_end = budget_end

    def company_numbers(self, cases: Iterable[Case]) -> dict[str, int]:
        """By the case's name, a number that those of one engine have in common."""
        numbers: dict[int, int] = {}
        return {name: numbers.setdefault(id(each), len(numbers)) for name, each in self._companies_of(cases).items()}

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
        environment = self.secrets.record(self.machine.describe(self._options.runner))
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
        return self.redactor(case).record(record)

    def redactor(self, case: Case) -> Redactor:
        defaults = self.machine.hardware(case).device.defaults
        self.secrets.add_matrix(case.matrix)
        self.secrets.add(defaults.env, defaults.engine, case.amendment or {})
        return self.secrets

    def settled(self, case: Case, record: CaseResult) -> CaseResult:
        """A record, masked and with the outcome that today's rules and options give it."""
        self._settle(case, record)
        return self.redactor(case).record(record)

    def stopped(self, case: Case, failure: Failure) -> Finished:
        """The result of a case that does not get to run."""
        return Finished(self.settled(case, records.stopped(self._begun(case), failure)))

    def run(
        self,
        case: Case,
        hooks: CaseHooks,
        on_phase: Callable[[str], None],
        last_duration: float = 0,
        on_progress: Callable[[Finished], None] = lambda so_far: None,
        limit: float = math.inf,
    ) -> Finished:
        """Secrets are masked in all that it returns, and in what `on_progress` gets: the result if the run ended now.

        A case that takes over `limit` seconds is a `timeout`.
        """
        progress = Progress(self._begun(case), self.redactor(case), on_progress)
        is_limited = time.monotonic() + limit < self._budget_end
        end = time.monotonic() + limit if is_limited else self._budget_end

        def entered(phase: str) -> None:
            on_phase(phase)
            progress.enter(phase)

        clock = Clock(entered, end, progress.tick, f"its limit of {limit:g} s" if is_limited else "the time budget")
        try:
            plan = make_plan(case, self.machine, self._options.model)
            if self._budget_end - time.monotonic() <= last_duration:
                return self.stopped(case, _OVER_BUDGET)
            finished = self._run(plan, hooks, clock, progress)
        except NoVerdict as none:
            finished = Finished(records.stopped(progress.record, none.failure))
        except OverBudget:
            finished = progress.cut_off(f"cut off by {clock.budget} in the {progress.phase} phase")
        except KeyboardInterrupt:
            progress.report()
            raise
        timed_out = is_limited and was_cut_off(finished.record)
        record = records.timed_out(finished.record) if timed_out else finished.record
        return replace(finished, record=self.settled(case, record))

    def _run(self, plan: Plan, hooks: CaseHooks, clock: Clock, progress: Progress) -> Finished:
        progress.record = records.planned(progress.record, plan)
        models = self._models.fetch(plan, clock)
        progress.record = records.fetched(progress.record, plan, models)
        context = Context(plan, models, clock, Log(), hooks, self._first.host_lock(plan, clock))
        return finish(self._tries(context, progress), self.secrets)

    def _companies_of(self, cases: Iterable[Case]) -> dict[str, Company]:
        sharing = (case for case in cases if "workload" in case.axes and not self._options.isolate)
        return companies(make_plan(case, self.machine, self._options.model) for case in sharing)

    def _begun(self, case: Case) -> CaseResult:
        return self.blank(case).model_copy(update={"environment": self._environment})

    def _settle(self, case: Case, record: CaseResult) -> None:
        versioned = any(rule.versions for rule in case.rules())
        versions = self.machine.packages(case.given().get("env")).versions if versioned else {}
        expectation.settle(record, case.rule(versions), self._options.strict)

    def _tries(self, context: Context, progress: Progress) -> list[Try]:
        planned = progress.record

        def one(
            services: Services, company: Company | None = None, plan: Plan = context.plan, again: bool = False
        ) -> Try:
            log = progress.log = Log(plan.settings.fallback_logs)
            own = replace(context, plan=plan, log=log, company=company, measures_again=again)
            tried = attempt(planned, own, services)
            self._settle(plan.case, tried.record)
            return tried

        company = None if context.hooks.prepares_units else self._companies.get(planned.name)
        first = company and company.first_try(context.plan, planned, lambda: one(self._first, company))
        tries = [first or one(self._first)]
        # With a verdict in hand, the end of the budget stops only the further tries.
        with contextlib.suppress(OverBudget):
            if _can_move(context.plan, tries[0].record):
                tries = with_another(tries, one(self._first))
            if company and IN_COMPANY in tries[-1].record.shortcuts and not company.vouches_for(tries[-1].record):
                tries = with_another(tries, one(self._first))
            tries = _remeasured(tries, self._earlier_speeds.get(planned.name, []), lambda: one(self._first, again=True))
            last = tries[-1].record
            if last.shortcuts and last.status in _TO_CONFIRM:  # A shortcut may be to blame.
                tries = with_another(tries, one(self._isolated))
            elif last.status == "leaked" and self._may_be_anothers(context.plan, last):
                tries = with_a_repeat(tries, one(self._isolated, plan=_on_its_units(context.plan, last)))
            for _ in range(self._options.retries):
                if tries[-1].record.outcome in ("failed", "error"):
                    tries = with_another(tries, one(self._isolated))
        return tries

    def _may_be_anothers(self, plan: Plan, leaked: CaseResult) -> bool:
        """Whether the memory that stayed may be a fork server's or another container's. Only a leak comes again."""
        self._reuse.forks.stop()
        is_stuck = any(plan.hardware.gate.stuck(unit, fresh=True) for unit in _on_its_units(plan, leaked).units)
        is_named = any(use.held_by_case for use in leaked.memory)
        return not is_named or (bool(leaked.shortcuts) and not is_stuck)


def _remeasured(tries: list[Try], earlier: Sequence[Speed], measure: Callable[[], Try]) -> list[Try]:
    """A figure that is worse than the baseline's counts only if it is so again, on a new engine."""
    first = timed(tries[-1].record)
    baseline = next((speed for speed in earlier if slowdowns(speed, first)), None)
    if baseline is None:
        return tries
    again = measure()
    if second := timed(again.record):
        second.slower_twice = [
            name for name in of_the_engine(baseline, second) if name in of_the_engine(baseline, first)
        ]
    return with_another(tries, again)


def _can_move(plan: Plan, record: CaseResult) -> bool:
    """Whether a unit was lost under the case, and enough others are left."""
    return bool(record.cause and record.cause.type == DEVICE_LOST) and len(healthy_units(plan)) >= plan.count


def _on_its_units(plan: Plan, record: CaseResult) -> Plan:
    """A leak that is tried again must not spoil another unit."""
    used = {use.unit for use in record.memory}
    return replace(plan, units=tuple(unit for unit in plan.units if unit.id in used) or plan.units)
