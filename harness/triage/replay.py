"""A workload that repeats some of the actions of a failing case, and is judged by the judge that failed it."""

from __future__ import annotations

from dataclasses import replace

from harness.child.protocol.engine import WorkloadSpec
from harness.child.protocol.transcript import Transcript
from harness.judging import registry
from harness.judging.findings import Findings
from harness.judging.workload import Trial, Workload
from harness.matrix.schema.settings import Settings, merge
from harness.run.reproducer.details import AttemptDetails
from harness.triage.requests import Actions
from harness.triage.subject import Document


class Replay(Workload):
    name = "replay"
    requests = "replay"
    output = Transcript
    task = None

    def __init__(self, actions: Actions, failing: AttemptDetails, trace_folder: str | None = None) -> None:
        """With a `trace_folder`, the workers save the output of every layer there."""
        self._options = {"actions": list(actions), "trace_folder": trace_folder}
        self._wrong = failing.findings.wrong
        self.judged: Transcript | None = None
        """The answers of the failing step, from the last time that it was judged."""

    def options(self, settings: Settings) -> object:
        return self._options

    @classmethod
    def work(cls, actions: Actions) -> WorkloadSpec:
        """A further replay, for an engine that is still running."""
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


def with_the_workloads_arguments(document: Document, details: AttemptDetails) -> Document:
    """A replay runs in place of the case's workloads, and so needs the engine arguments that those brought."""
    brought = [workload.engine for workload in registry.for_case(details.plan.settings)]
    return {**document, "engine": merge(*brought, document.get("engine", {}))}
