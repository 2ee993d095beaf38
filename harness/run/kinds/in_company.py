"""A case whose engine also runs the workloads of the cells beside it."""

from __future__ import annotations

from dataclasses import replace

from harness.child.protocol.engine import Configuration
from harness.judging.failure import NoVerdict
from harness.judging.findings import Findings
from harness.results.record import IN_COMPANY
from harness.run.context import Context
from harness.run.judges.protocol import Workload
from harness.run.kinds.engine import EngineCase
from harness.run.kinds.protocol import Services
from harness.run.kinds.workloads import Workloads, engine_job
from harness.run.observing.observation import Observation
from harness.run.process.log import Log
from harness.run.readback import effective
from harness.run.readback.comparison import compare
from harness.run.reserving.reservation import Reservation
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
        workloads = self._of_cells(self._company.workloads)
        self._foreign = sorted(workloads.job.arguments.keys() - self._workloads.job.arguments.keys())
        self._references.load()
        together = self._layer.engine(self._context, reservation, workloads.job)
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
            workloads = self._of_cells([name])
        except NoVerdict:  # Its own cell will say why.
            return False
        bringing = [workload for workload in workloads.all if workload.engine]
        if not bringing:
            return True
        own = self._resolved(reservation, bringing) if all(each.adds_only for each in bringing) else None
        return own is not None and (own.graphs, own.compilation_mode) == (plain.graphs, plain.compilation_mode)

    def _resolved(self, reservation: Reservation, workloads: list[Workload]) -> Configuration | None:
        job = replace(engine_job(self._context, workloads), work=[])
        # The log of another's refusal is no part of this case, and must not meet its `fallback_logs`.
        aside = replace(self._context, log=Log())
        observation = self._layer.ask(aside, reservation, job, imports_of(job))
        return observation.resolved.configuration if observation.resolved and not observation.failure else None

    def _to_blame(self, together: Observation, workloads: Workloads) -> list[str]:
        """The cells of the workload that was running, or else those that brought arguments, or else all."""
        names = self._company.workloads
        running = [name for name in names if together.running in self._of_cells([name]).names()]
        bringing = [workload.name for workload in workloads.all if workload.engine]
        return running or bringing or names

    def _of_cells(self, names: list[str]) -> Workloads:
        workload = self._settings.workload.model_copy(update={"run": names})
        return Workloads(self._context, self._settings.model_copy(update={"workload": workload}))
