"""A case whose engine also runs the workloads of the cells beside it."""

from __future__ import annotations

from dataclasses import replace

from harness.child.protocol.engine import Configuration, EngineJob
from harness.results.record import IN_COMPANY
from harness.run.context import Context
from harness.run.failure import NoVerdict
from harness.run.findings import Findings
from harness.run.judges import registry
from harness.run.judges.protocol import Workload
from harness.run.kinds.engine import EngineCase, engine_job, workloads_code
from harness.run.kinds.protocol import Services
from harness.run.observation import Observation
from harness.run.process.log import Log
from harness.run.readback import effective
from harness.run.readback.comparison import compare
from harness.run.reservation import Reservation
from harness.run.reuse.company import FOREIGN_ARGUMENTS, Company
from harness.run.reuse.layer import imports_of


class CaseInCompany(EngineCase):
    def __init__(self, context: Context, services: Services) -> None:
        super().__init__(context, services)
        assert context.company is not None
        self._company: Company = context.company
        self._foreign: list[str] = []

    @staticmethod
    def suits(context: Context) -> bool:
        return context.company is not None

    def observe(self, reservation: Reservation) -> Observation:
        if self._company.resolved_fallbacks is None:
            self._screen(reservation)
        if not self._company.has(self._context.plan):
            return super().observe(reservation)
        workloads = self._workloads_of(self._company.workloads)
        job = self._job_of(workloads)
        self._foreign = sorted(job.arguments.keys() - self._job.arguments.keys())
        self._load_reference()
        together = self._layer.engine(self._context, reservation, job)
        if together.failure and not together.cut_off():
            self._company.blame(self._to_blame(together, workloads))
            together = replace(together, produced=())  # Each will run again, so judging it would be wasted.
        provenance = replace(together.provenance, shortcuts=(*together.provenance.shortcuts, IN_COMPANY))
        return replace(together, provenance=provenance)

    def judge(self, observation: Observation) -> Findings:
        evidence = Findings(evidence={FOREIGN_ARGUMENTS: [*self._foreign]} if self._foreign else {})
        return super().judge(observation) | evidence

    def _screen(self, reservation: Reservation) -> None:
        """Leave out each workload whose arguments are refused, or would change how the others run."""
        company = self._company
        plain = self._resolved(reservation, [])
        if plain is None:
            company.resolved_fallbacks = ()
            company.keep(())
            return
        company.resolved_fallbacks = compare(self._context.plan, effective.of_configuration(plain)).fallbacks
        company.keep([name for name in company.workloads if self._fits(reservation, name, plain)])

    def _fits(self, reservation: Reservation, name: str, plain: Configuration) -> bool:
        try:
            workloads = self._workloads_of([name])
            self._job_of(workloads)
        except NoVerdict:  # Its own cell will say why.
            return False
        if not any(workload.engine for workload in workloads):
            return True
        own = (
            self._resolved(reservation, workloads) if all(each.adds_only for each in workloads if each.engine) else None
        )
        return own is not None and (own.graphs, own.compilation_mode) == (plain.graphs, plain.compilation_mode)

    def _resolved(self, reservation: Reservation, workloads: list[Workload]) -> Configuration | None:
        job = replace(self._job_of(workloads), work=[])
        # The log of another's refusal is no part of this case, and must not meet its `fallback_logs`.
        aside = replace(self._context, log=Log())
        observation = self._layer.ask(aside, reservation, job, imports_of(job))
        return observation.resolved.configuration if observation.resolved and not observation.failure else None

    def _to_blame(self, together: Observation, workloads: list[Workload]) -> list[str]:
        """The cells of the workload that was running, or else those that brought arguments, or else all."""
        names = self._company.workloads
        running = [name for name in names if together.running in [each.name for each in self._workloads_of([name])]]
        bringing = [workload.name for workload in workloads if workload.engine]
        return running or bringing or names

    def _workloads_of(self, names: list[str]) -> list[Workload]:
        workload = self._settings.workload.model_copy(update={"run": names})
        with workloads_code(self._context.clock):
            return registry.for_case(self._settings.model_copy(update={"workload": workload}))

    def _job_of(self, workloads: list[Workload]) -> EngineJob:
        with workloads_code(self._context.clock):
            return engine_job(self._context, workloads)
