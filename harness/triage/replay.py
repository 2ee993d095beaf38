"""A workload that does again some of what a failing case did, and is judged by the check that it failed."""

from __future__ import annotations

from dataclasses import replace

from harness.child.protocol.engine import Work
from harness.child.workloads.replay import Replayed
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings, merge
from harness.run.judges import registry
from harness.run.judges.protocol import Trial, Workload
from harness.run.reproducer.scene import Scene
from harness.triage.requests import Actions
from harness.triage.subject import Document


class Replay(Workload):
    name = "replay"
    requests = "replay"
    output = Replayed
    task = None

    def __init__(self, actions: Actions, failing: Scene) -> None:
        self._actions = actions
        self._findings = failing.findings
        self.replayed: Replayed | None = None
        """What the failing step gave, the last time that it was judged."""

    def options(self, settings: Settings) -> object:
        return list(self._actions)

    @classmethod
    def work(cls, actions: Actions) -> Work:
        return Work(cls.name, str(cls.requests), list(actions))

    def judge(self, output: Replayed, trial: Trial) -> Findings:
        """Earlier steps only prepare the engine."""
        check, wrong = self._findings.check, self._findings.wrong
        if not (check and check.again and wrong):
            return Findings()
        generated = replace(
            output.generated, calls=[each for each in output.generated.calls if each.step == wrong.step]
        )
        vectors = replace(output.vectors, calls=[each for each in output.vectors.calls if each.step == wrong.step])
        self.replayed = Replayed(generated, vectors)
        return check.again(self.replayed, trial)


def with_what_workloads_bring(document: Document, scene: Scene) -> Document:
    """A replay runs in their place, on the engine that they had."""
    brought = [workload.engine for workload in registry.for_case(scene.plan.settings)]
    return {**document, "engine": merge(*brought, document.get("engine", {}))}
