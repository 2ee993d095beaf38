"""A test case with `stage: config`. vLLM resolves its configuration, and no engine is built."""

from __future__ import annotations

from harness.child.protocol.engine import EngineImports
from harness.judging.findings import Findings
from harness.run.context import Context
from harness.run.kinds.invalid_arguments import invalid_argument
from harness.run.kinds.protocol import Services, logged
from harness.run.kinds.workloads import engine_job
from harness.run.observing.observation import Observation
from harness.run.readback import effective
from harness.run.readback.comparison import compare
from harness.run.reserving.reservation import Needs, Reservation


class ConfigCase:
    """The methods are those of `kinds.protocol.CaseKind`. The resolved configuration is compared with the request."""

    needs = Needs.UNITS
    """The case reserves its cards, because vLLM may query them, but it takes none of their memory."""

    def __init__(self, context: Context, services: Services) -> None:
        self._context = context
        self._reuse_level = services.reuse_level
        """Its `ask` runs a job, the description of a child process's task, in a new or forked process."""

    @staticmethod
    def suits(context: Context) -> bool:
        return context.plan.settings.stage == "config"

    def observe(self, reservation: Reservation) -> Observation:
        """Resolve the configuration in a child process, and return what that process reported."""
        job = engine_job(self._context, workloads=[])
        return self._reuse_level.ask(self._context, reservation, job, EngineImports())

    def judge(self, observation: Observation) -> Findings:
        """Find invalid arguments, and fallbacks: settings for which vLLM chose something other than the request."""
        findings = invalid_argument(self._context.plan, observation)
        if observation.resolved and not observation.failure:
            findings = compare(self._context.plan, effective.of_configuration(observation.resolved.configuration))
        # `logged` adds a fallback for each log line which says that vLLM did not do as requested.
        return findings | logged(*observation.logged_fallbacks)
