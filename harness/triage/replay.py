"""A workload that repeats some of a failed case's calls to the engine. The judge that failed the case checks them.

A case is one test of a matrix. A workload is a set of requests, in named steps, and its judge is the function that
checks their output. An action is one call to the engine, and a `Transcript` has the calls with their outputs. `Trial`
is what a judge may know besides the output, and `Findings` is what it concludes.
"""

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
    output = Transcript  # The type that those calls return, and that `judge` gets.
    task = None  # Any kind of model will do.

    def __init__(self, actions: Actions, failing: AttemptDetails, trace_folder: str | None = None) -> None:
        """Replay `actions` from the run of the case that `failing` describes.

        With a `trace_folder`, workers save each layer's output there.
        """
        self._options = {"actions": list(actions), "trace_folder": trace_folder}
        self._wrong = failing.wrong
        self.judged: Transcript | None = None
        """The requests and outputs of the failing step, from the last time that it was judged."""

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
        # Keep the judge in the result, so that this replay can itself be replayed.
        return replace(findings, wrong=replace(findings.wrong, judge=findings.wrong.judge or wrong.judge))


def with_workload_arguments(document: MatrixDocument, details: AttemptDetails) -> MatrixDocument:
    """Add the engine arguments that the case's workloads ask for, because a replay runs in place of those workloads."""
    workload_arguments = [workload.engine for workload in registry.for_case(details.plan.settings)]
    return {**document, "engine": merge(*workload_arguments, document.get("engine", {}))}
