"""A workload that repeats some of a failed case's calls to the engine. The judge that failed the case checks them."""

from __future__ import annotations

from dataclasses import replace

from harness.child.protocol.engine import WorkloadSpec
from harness.child.protocol.transcript import Transcript
from harness.judging import registry
from harness.judging.findings import Findings
from harness.judging.workload import Trial, Workload
from harness.matrix.schema.settings import Settings, merge
from harness.run.reproducer.details import AttemptDetails
from harness.triage.request_search import Actions
from harness.triage.stored_case import MatrixDocument


class Replay(Workload):
    name = "replay"
    requests = "replay"  # This names the module `harness.child.replay`, which makes the calls.
    output = Transcript
    task = None

    def __init__(self, actions: Actions, failing: AttemptDetails, trace_folder: str | None = None) -> None:
        """Replay `actions` from the attempt `failing`.

        With a `trace_folder`, workers save each layer's output there.
        """
        self._options = {"actions": list(actions), "trace_folder": trace_folder}
        self._wrong = failing.findings.wrong
        self.judged: Transcript | None = None
        """The answers of the failing step, from the last time that it was judged."""

    def options(self, settings: Settings) -> object:
        return self._options

    @classmethod
    def work(cls, actions: Actions) -> WorkloadSpec:
        """A replay of `actions` that can be sent to an engine which is already running."""
        return WorkloadSpec(cls.name, str(cls.requests), {"actions": list(actions)})

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        """Only the failing step is judged. The earlier steps just bring the engine into the same state."""
        wrong = self._wrong
        if not (wrong and wrong.judge and wrong.step):
            return Findings()
        self.judged = output.of_step(wrong.step)
        findings = wrong.judge(self.judged, trial)
        if not findings.wrong:
            return findings
        return replace(findings, wrong=replace(findings.wrong, judge=findings.wrong.judge or wrong.judge))


def with_workload_arguments(document: MatrixDocument, details: AttemptDetails) -> MatrixDocument:
    """Add the engine arguments that the case's workloads ask for, because a replay runs in place of those workloads."""
    brought = [workload.engine for workload in registry.for_case(details.plan.settings)]
    return {**document, "engine": merge(*brought, document.get("engine", {}))}
