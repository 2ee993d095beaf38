"""A failure that has been seen survives a neighbour's error, a teardown hook, and the end of the time budget."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from harness.child.protocol.engine import ResolvedConfig, WorkloadOutput
from harness.devices.gate import GateResult
from harness.devices.protocol import Memory
from harness.judging import registry
from harness.judging.failure import Failure, FailureKind, Unavailable
from harness.judging.findings import Findings
from harness.judging.workload import Workload
from harness.models import FetchedModels
from harness.results.record import Cause
from harness.run import attempt
from harness.run.context import Context
from harness.run.kinds.engine import EngineCase
from harness.run.kinds.protocol import Services
from harness.run.observing.observation import CaseWork, Observation, Provenance, Schedule
from harness.run.process.clock import Clock, OverBudget
from harness.run.process.log import Log
from harness.run.references.transformers import TransformersProcess
from harness.run.reserving import reservation
from harness.run.reserving.hooks import CaseHooks
from harness.run.reserving.host_lock import HostLock
from harness.run.reuse.levels import Reuse
from tests.unit.builders import GIB, IN_TREE, configuration, model_info, plan, read_back, record, worker

CRASH = Failure(FailureKind.CRASH, Cause(type="RuntimeError", message="it crashes", phase="generate"))


class Named(Workload):
    """A workload whose name says what its judge finds."""

    requests = "none"

    def __init__(self, name, task="text"):
        self.name, self.task = name, task

    def judge(self, output, trial):
        if self.name == "slow_to_judge":
            raise OverBudget
        return Findings.wrong_output("no") if self.name == "wrong" else Findings()


def observed(*finished, tasks=("text",), **fields):
    """An engine that ran these workloads to their end. Its workers take only text, whatever `tasks` vLLM resolved."""
    return Observation(
        platform=IN_TREE,
        resolved=ResolvedConfig(configuration(tasks=list(tasks)), True, model=model_info()),
        read_backs=(read_back(worker(), final=False), *(read_back(worker()) for _ in finished)),
        outputs=tuple(WorkloadOutput(name, None) for name in finished),
        **fields,
    )


def shared(finished, failure):
    """An engine that failed in the second of two cases' work. The case under test is the first."""
    schedule = Schedule(None, (CaseWork("own", []), CaseWork("neighbour", [])))
    provenance = Provenance(schedule=schedule, finished=(observed(finished),))
    return observed(failure=failure, running_workload="other", provenance=provenance)


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Make one attempt at a case whose engine gives `observation`, and return its record."""
    monkeypatch.setenv("VLLM_MATRIX_LOCK_DIR", str(tmp_path))
    monkeypatch.setattr(EngineCase, "needs", reservation.Needs.NOTHING)

    def run(observation, *workloads, hooks=None, **changes):
        monkeypatch.setattr(registry, "for_case", lambda settings: workloads)
        monkeypatch.setattr(EngineCase, "observe", lambda self, reserved: observation)
        clock, models = Clock(), FetchedModels({"model": "toy"})
        context = Context(plan(), models, clock, Log(), hooks or CaseHooks(), HostLock(clock, lambda: None), **changes)
        services = Services(Reuse(None), TransformersProcess(None, {}), None)
        return attempt.attempt(record("not_run"), context, services).record

    return run


def test_wrong_output_stands_if_a_neighbour_then_finds_the_device_busy(run):
    busy = Unavailable("RuntimeError", "the device is busy", "generate").failure
    assert run(shared("wrong", busy), Named("wrong")).status == "wrong_output"
    assert run(shared("right", busy), Named("right")).cause.type == "NeighbourFailed"


def test_nothing_is_judged_on_a_shared_engine_whose_plugin_did_not_load(run):
    unloaded = replace(shared("wrong", Unavailable("ImportError", "no plugin").failure), running_workload=None)
    assert run(unloaded, Named("wrong")).cause.type == "ImportError"


@pytest.mark.parametrize(("case_index", "status"), [(0, "blocked"), (1, "crashed")])
def test_a_crash_on_a_shared_engine_is_known_to_its_own_case_before_the_teardown(run, case_index, status):
    whole = shared("right", CRASH)
    schedule = replace(whole.provenance.schedule, case_index=case_index)
    whole = replace(whole, provenance=replace(whole.provenance, schedule=schedule))
    stored, at_teardown = [], []
    hooks = SimpleNamespace(before=lambda units: None, after=lambda units: at_teardown.extend(stored))
    run(whole, Named("right"), hooks=hooks, keep_failure=lambda result: stored.append(result.status))
    assert at_teardown == [status]


def test_wrong_output_stands_if_the_budget_ends_while_the_next_workload_is_judged(run):
    assert run(observed("wrong", "slow_to_judge"), Named("wrong"), Named("slow_to_judge")).status == "wrong_output"
    with pytest.raises(OverBudget):
        run(observed("right", "slow_to_judge"), Named("right"), Named("slow_to_judge"))


def test_a_crash_stands_if_the_budget_ends_while_the_output_is_judged(run):
    assert run(observed("slow_to_judge", failure=CRASH), Named("slow_to_judge")).status == "crashed"
    with pytest.raises(OverBudget):
        run(observed("slow_to_judge", failure=replace(CRASH, kind=FailureKind.REFUSAL)), Named("slow_to_judge"))


def test_a_crash_stands_if_the_budget_ends_during_the_wait_for_its_memory():
    planned, readings = plan(), (Memory(total_bytes=8 * GIB, used_bytes=GIB),)
    planned.hardware.gate = SimpleNamespace(
        before=lambda *_: GateResult(None, None, readings), after=lambda *_: GateResult("still in use", None, readings)
    )
    context = SimpleNamespace(plan=planned, clock=Clock(budget_end=0))
    reserved = reservation.Reservation({}, planned.units[:1])
    assert reservation._gated(context, reserved, lambda _: Observation(CRASH))[0].failure == CRASH
    with pytest.raises(OverBudget):
        reservation._gated(context, reserved, lambda _: Observation())


def test_a_workload_that_the_workers_configuration_ruled_out_is_unverified(run):
    result = run(observed("right", tasks=("text", "image")), Named("right"), Named("pictures", task="image"))
    assert (result.status, result.unverified, list(result.steps_not_run)) == ("supported", ["pictures"], ["pictures"])
