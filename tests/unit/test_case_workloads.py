"""What the harness makes of a judge's findings."""

from types import SimpleNamespace

import pytest

from harness.child.protocol.engine import WorkloadOutput
from harness.child.protocol.transcript import Transcript
from harness.judging.failure import FailureKind
from harness.judging.findings import Findings
from harness.judging.scoring import judge_form
from harness.judging.workload import Workload
from harness.models import FetchedModels
from harness.run.kinds.workloads import CaseWorkloads
from harness.run.process.clock import Clock
from tests.unit.builders import plan, trial


class Finding(Workload):
    """A workload whose judge always has the same findings."""

    name, requests = "finding", "none"

    def __init__(self, findings, output):
        self.findings, self.output = findings, output

    def judge(self, output, trial):
        return self.findings


def judged(findings, output=Transcript):
    workload, planned = Finding(findings, output), plan()
    context = SimpleNamespace(plan=planned, models=FetchedModels({}), workload=workload, more_work=None, clock=Clock())
    return CaseWorkloads(context, planned.settings).judge(workload, WorkloadOutput(workload.name, {}), trial())


def test_every_step_that_did_not_run_in_full_is_unverified():
    findings = judged(Findings(steps_not_run={"full context": "too long"}, unverified=("output",)))
    assert (findings.unverified, findings.steps_not_run) == (("output", "full context"), {"full context": "too long"})


def test_output_that_proves_nothing_blocks_the_case():
    failure = judged(Findings(no_proof="any engine would pass")).unjudged
    assert failure.kind is FailureKind.UNAVAILABLE
    assert (failure.cause.type, failure.cause.message) == ("NoProof", "any engine would pass")


def test_one_step_of_a_transcript_is_judged_again_by_the_judge_that_found_it_wrong():
    assert judged(Findings.wrong_output("no", "s", judge=judge_form)).wrong.judge is judge_form
    wrong = judged(Findings.wrong_output("no", "s")).wrong
    assert wrong.judge == wrong.workload.judge


@pytest.mark.parametrize(("step", "output"), [(None, Transcript), ("s", dict)])
def test_any_other_wrong_output_needs_the_whole_workload(step, output):
    wrong = judged(Findings.wrong_output("no", step), output).wrong
    assert (wrong.judge, wrong.workload.name) == (None, "finding")
