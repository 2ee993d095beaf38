"""Runs the cases of one pytest process. It makes each case's attempts, and keeps what the cases can reuse.

A case is one test: one combination of a matrix's values. A unit is one card or chip that a case can have to itself. A
shortcut saves time: a forked process, a warm compile cache, or an engine that cases share. Neighbours are cases that
differ only in their workload, the requests that they send, and so can share an engine. To settle a record is to set its
pytest outcome from the matrix's `expect` rules. The time budget is the limit on the duration of the whole run.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from harness.child.fingerprint import digest
from harness.judging import registry
from harness.judging.failure import Failure, FailureKind, NoVerdict
from harness.matrix.cases.case import Case
from harness.matrix.schema.matrix_file import Rule
from harness.results.reading import was_cut_off
from harness.results.record import FORK, OTHER_WORKLOADS, CaseResult, Environment, Speed
from harness.results.redact import Redactor
from harness.run import neighbours
from harness.run.attempt import attempt
from harness.run.context import Context
from harness.run.deciding import expectation
from harness.run.deciding.next_attempt import ALL_SHORTCUTS, DEVICE_LOST, OWN_ENGINE, NextAttempt, PastAttempt, conclude
from harness.run.diagnosis.doctor import Doctor
from harness.run.kinds.engine import EngineCase
from harness.run.kinds.protocol import Services
from harness.run.pipeline import Controls
from harness.run.planning.lost_units import LostUnits
from harness.run.planning.machine import Machine
from harness.run.planning.models import ModelFetcher
from harness.run.planning.plan import Plan, make_plan
from harness.run.process import folders
from harness.run.process.clock import Clock, OverBudget
from harness.run.process.launcher import Launcher
from harness.run.process.log import Log
from harness.run.recording import records
from harness.run.recording.attempts import AttemptResult, FinishedCase, finish
from harness.run.recording.progress import Progress
from harness.run.references.transformers import TransformersProcess
from harness.run.reserving import host_lock
from harness.run.reserving.hooks import CaseHooks
from harness.run.reserving.reservation import healthy_units
from harness.run.reserving.turn import Turn
from harness.run.reuse import compile_cache
from harness.run.reuse.levels import Isolation, Reuse

BLAMED_SHORTCUT = "blamed_shortcut"
"""The key in a result's `evidence` mapping for the shortcut that made an attempt fail."""
_OVER_BUDGET = Failure(FailureKind.UNFINISHED, reason="over the time budget")


@dataclass(frozen=True)
class Options:
    """The command-line options that affect how a case runs."""

    python: str
    """The Python interpreter that has vLLM."""
    model: str | None = None
    """`--matrix-model`, which replaces a matrix's default model."""
    strict: bool = False
    """Fail a case if a setting is unverified, or if vLLM changed one and no `expect` rule declares that."""
    isolate: bool = False
    """Take no shortcuts."""
    retries: int = 0
    runner: str | None = None
    """The name of this CI machine in the results."""


class Session:
    """Call `begin` once, then `run` for each case, and `close` at the end.

    Under pytest-xdist, each worker has a session of its own.
    """

    def __init__(self, options: Options, packages: Collection[str], lost: LostUnits | None = None) -> None:
        """`packages` are the names of the packages that the matrices have conditions on.

        `lost` lists the units that had a hardware fault or disappeared during this run.
        """
        self._options = options
        self._launcher = launcher = Launcher(options.python)
        self.machine = Machine(launcher, packages, lost)
        self.secrets = Redactor(self.machine.host.env, vars(options))
        """Masks the secrets of the environment, the options, and every case that this session has seen."""
        self._models = ModelFetcher(launcher)
        self._reuse = Reuse(launcher)
        self._isolated = Services(
            Isolation(launcher), TransformersProcess(launcher, self.machine.host.env), Doctor(launcher)
        )
        self._reusing = replace(self._isolated, reuse_level=self._reuse)
        """An attempt starts its child processes through this if it may take shortcuts, or else through `_isolated`."""
        self._shortcuts = frozenset() if options.isolate else ALL_SHORTCUTS
        """The shortcuts that are still in use. One that has caused a failure is taken out."""
        self._groups: dict[str, list[Plan]] = {}
        """By the name of each case that has not begun, its group of neighbours."""
        self._earlier_speeds: Mapping[str, list[Speed]] = {}
        self._budget_end = math.inf
        self._environment: str | None = None
        """The id of this machine's description in the results."""
        compile_cache.prune(compile_cache.root(self.machine.host.env))
        folders.prune(folders.cache_root(self.machine.host.env).glob("miniatures/*/"), folders.KEEP_SECONDS)

    def begin(
        self, cases: Sequence[Case], revisions: Mapping[str, str], budget_end: float, speeds: Mapping[str, list[Speed]]
    ) -> None:
        """Prepare to run `cases`.

        `revisions` are the model revisions that a resumed run has already used. `budget_end` is the end of the time
        budget on the monotonic clock. `speeds` are the speed figures of earlier runs, by the case's name.
        """
        self._earlier_speeds = speeds
        if any(workload.is_timed for case in cases for workload in registry.named_by(case.settings())):
            host_lock.enable()  # This lock makes other cases wait while an engine is timed.
        self._groups = {plan.case.name: group for group in self._groups_of(cases) for plan in group}
        self._models.pinned.update(revisions)
        self._budget_end = budget_end

    def neighbour_groups(self, cases: Iterable[Case]) -> dict[str, int]:
        """Return a number for each case's name. Cases with the same number can run on one engine in one process."""
        return {plan.case.name: number for number, group in enumerate(self._groups_of(cases)) for plan in group}

    def may_overlap(self, case: Case) -> bool:
        """Whether the case can run, and may be in progress beside another case of this process."""
        if self._options.isolate:
            return False
        try:
            settings = make_plan(case, self.machine, self._options.model).settings
        except NoVerdict:
            return False
        try:  # A timed workload needs a quiet host, and a soak needs the reference while its engine runs.
            return not any(each.is_timed or each.repeats_for(settings) for each in registry.for_case(settings))
        except Exception:  # A vendor's workload can raise anything. Its case's attempt will report that.
            return False

    def close(self) -> None:
        self._models.close()
        self._isolated.transformers.close()
        self._reuse.forks.stop()
        self._launcher.close()

    def obstacle(self, case: Case) -> Failure | None:
        """Return why a case cannot run on this machine, if that is known without starting it."""
        try:
            make_plan(case, self.machine, self._options.model)
        except NoVerdict as no_verdict:
            return no_verdict.failure
        return None

    def environment(self) -> Environment:
        """Describe this machine for the results. Call it after `obstacle` has probed every selected case's device."""
        environment = self.secrets.record(self.machine.describe(self._options.runner))
        self._environment = environment.id
        return environment

    def prefetch(self, cases: Iterable[Case], on_phase: Callable[[str], None]) -> None:
        """Fetch every model at the start, so that no case is lost if the model hub fails later in a long run."""
        clock = Clock(on_phase, self._budget_end)
        for case in cases:
            with contextlib.suppress(NoVerdict, OverBudget):
                plan = make_plan(case, self.machine, self._options.model)
                if plan.settings.stage != "call":  # Such a case only calls a plugin's function.
                    self._models.fetch(plan, clock)
        self._models.close()

    def blank(self, case: Case) -> CaseResult:
        """Return the masked record of a case that has not run."""
        record = records.blank(case)
        # This digest changes when an edit of the matrix changes what the case runs.
        record.definition = digest([case.definition(), self._options.model])[:16]
        return self.redactor(case).record(record)

    def redactor(self, case: Case) -> Redactor:
        """Return `secrets`, after adding the secrets of this case to it."""
        defaults = self.machine.hardware(case).device.defaults
        self.secrets.add_matrix(case.matrix)
        self.secrets.add(defaults.env, defaults.engine, case.hook_settings or {})
        return self.secrets

    def settled(self, case: Case, record: CaseResult) -> CaseResult:
        """Return the record masked, and with the outcome that the current rules and options give it."""
        self._settle(case, record)
        return self.redactor(case).record(record)

    def stopped(self, case: Case, failure: Failure) -> FinishedCase:
        """Return the result of a case that `failure` keeps from running."""
        return FinishedCase(self.settled(case, records.stopped(self._begun(case), failure)))

    def run(
        self,
        case: Case,
        hooks: CaseHooks,
        controls: Controls,
        last_duration: float = 0,
        limit: float = math.inf,
    ) -> FinishedCase:
        """Run a case, and return its result.

        The case is not started if less of the time budget is left than its `last_duration`. If it takes more than
        `limit` seconds, its status is `timeout`.
        """
        turn = controls.turn
        turn.latest_start = self._budget_end - last_duration
        turn.wait_to_prepare(Clock(stop=controls.stop))
        group = self._groups.pop(case.name, [])
        progress = Progress(self._begun(case), self.redactor(case), controls.on_progress, partial(self._settle, case))
        is_limited = time.monotonic() + limit < self._budget_end
        if is_limited:  # The neighbours' work would use up this case's time.
            group = []
        end = time.monotonic() + limit if is_limited else self._budget_end

        def entered(phase: str) -> None:
            controls.on_phase(phase)
            progress.enter(phase)

        budget = f"its limit of {limit:g} s" if is_limited else "the time budget"
        clock = Clock(entered, end, progress.tick, budget, controls.stop)
        try:
            plan = make_plan(case, self.machine, self._options.model)
            if time.monotonic() >= turn.latest_start:
                return self.stopped(case, _OVER_BUDGET)
            finished = self._run(plan, hooks, clock, progress, group, turn)
        except NoVerdict as no_verdict:
            finished = FinishedCase(records.stopped(progress.record, no_verdict.failure))
        except OverBudget:
            finished = progress.cut_off(f"cut off by {clock.budget} in the {progress.phase} phase")
        except KeyboardInterrupt:
            progress.report()
            raise
        finally:
            turn.release()
        timed_out = is_limited and was_cut_off(finished.record)
        record = records.timed_out(finished.record) if timed_out else finished.record
        return replace(finished, record=self.settled(case, record))

    def _run(
        self, plan: Plan, hooks: CaseHooks, clock: Clock, progress: Progress, group: list[Plan], turn: Turn
    ) -> FinishedCase:
        progress.record = records.planned(progress.record, plan)
        models = self._models.fetch(plan, clock)
        progress.record = records.fetched(progress.record, plan, models)
        context = Context(
            plan, models, clock, Log(), hooks, self._isolated.host_lock(plan, clock), progress.keep_failure, turn
        )
        to_come = [each for each in group if each.case.name == plan.case.name or each.case.name in self._groups]
        if len(to_come) > 1:
            context = replace(context, neighbours=neighbours.work_of(context, to_come))
        job = EngineCase.job_to_start_early(context) if turn.is_early else None
        early = replace(context, shortcuts=self._shortcuts)
        with self._reuse.early_start(early, job) if job else contextlib.nullcontext():
            return self._make_attempts(context, progress)

    def _groups_of(self, cases: Iterable[Case]) -> list[list[Plan]]:
        sharing = (case for case in cases if "workload" in case.axes and not self._options.isolate)
        return neighbours.groups(make_plan(case, self.machine, self._options.model) for case in sharing)

    def _begun(self, case: Case) -> CaseResult:
        return self.blank(case).model_copy(update={"environment": self._environment})

    def _settle(self, case: Case, record: CaseResult) -> None:
        expectation.settle(record, self._rule(case), self._options.strict)

    def _rule(self, case: Case) -> Rule | None:
        has_version_rules = any(rule.versions for rule in case.rules())
        versions = self.machine.packages(case.as_written().get("env")).versions if has_version_rules else {}
        return case.rule(versions)

    def _make_attempts(self, context: Context, progress: Progress) -> FinishedCase:
        """Make the attempts that `conclude` asks for, and act on its conclusion."""
        baselines = self._earlier_speeds.get(context.plan.case.name, [])
        rule = self._rule(context.plan.case)
        attempts: list[AttemptResult] = []
        past: list[PastAttempt] = []
        next_attempt: NextAttempt | None = NextAttempt(ALL_SHORTCUTS)
        while next_attempt:
            try:
                attempts.append(self._attempt(context, progress, next_attempt, attempts))
            except OverBudget:
                if not attempts:
                    raise
                break  # The end of the budget stops further attempts, but does not take away a result.
            latest = attempts[-1].record
            has_named_error = latest.outcome == "xfailed" and rule is not None and rule.error is not None
            past.append(PastAttempt(latest, self._can_run_again(context, latest), has_named_error))
            conclusion = conclude(past, self._options.retries, baselines)
            next_attempt = conclusion.next_attempt

        record = attempts[conclusion.deciding_index].record
        record.flaky = conclusion.flaky  # It passed, but an earlier attempt did not.
        if record.speed:
            record.speed.slower_twice = list(conclusion.slower_twice)
        if conclusion.blamed:
            record.evidence[BLAMED_SHORTCUT] = conclusion.blamed
            self._stop_using(conclusion.blamed, context)
        return finish(attempts, conclusion.deciding_index, self.secrets)

    def _attempt(
        self, context: Context, progress: Progress, next_attempt: NextAttempt, earlier: Sequence[AttemptResult]
    ) -> AttemptResult:
        context.turn.take(context.clock)  # Until then, the other case can still find that a shortcut is faulty.
        plan, schedule = context.plan, None
        if next_attempt.reproduces is not None:  # The index of a failed attempt that this one repeats.
            failed = earlier[next_attempt.reproduces]
            plan = _on_its_units(plan, failed.record) if failed.record.status == "leaked" else plan
            # The schedule is that attempt's engine, and the cases that ran on it, in order.
            schedule = failed.details.observation.provenance.schedule if failed.details else None
        shortcuts = next_attempt.shortcuts & self._shortcuts
        if context.hooks.prepares_units:  # The hook may prepare the units differently for each case.
            shortcuts &= OWN_ENGINE  # Keep only the shortcuts that share no engine.
        log = progress.log = Log(plan.settings.fallback_logs)
        context = replace(
            context, plan=plan, log=log, shortcuts=shortcuts, is_first_attempt=not earlier, reproduces=schedule
        )
        result = attempt(progress.record, context, self._reusing if shortcuts else self._isolated)
        self._settle(plan.case, result.record)
        return result

    def _can_run_again(self, context: Context, record: CaseResult) -> bool:
        """Whether the machine is fit for another attempt after the one that gave `record`."""
        plan = context.plan
        if record.cause and record.cause.type == DEVICE_LOST:
            return len(healthy_units(plan)) >= plan.unit_count
        if record.status != "leaked":
            return True
        with contextlib.suppress(OverBudget):
            context.turn.take(context.clock)  # The other case's engine would end with its fork server.
            self._reuse.forks.stop()  # The process that children are forked from may be what holds the memory.
        # The gate waits for free memory. `stuck` says that such a wait timed out, and the memory is still in use.
        is_still_in_use = any(plan.hardware.gate.stuck(unit, fresh=True) for unit in _on_its_units(plan, record).units)
        is_held_by_the_engine = is_still_in_use and any(use.held_by_case for use in record.memory)
        # If the engine ran other workloads, only another attempt can show whose leak it is.
        return not is_held_by_the_engine or OTHER_WORKLOADS in record.shortcuts

    def _stop_using(self, shortcut: str, context: Context) -> None:
        self._shortcuts -= {shortcut}
        with contextlib.suppress(OverBudget):
            context.turn.take(context.clock)  # The other case's engine would end with its fork server.
            self._reuse.shared.forget(shortcut)
            if shortcut == FORK:
                self._reuse.forks.stop()


def _on_its_units(plan: Plan, record: CaseResult) -> Plan:
    """Limit the plan to the units that `record` ran on, so that repeating a leak does not fill another unit."""
    used = {use.unit for use in record.memory}
    return replace(plan, units=tuple(unit for unit in plan.units if unit.id in used) or plan.units)
