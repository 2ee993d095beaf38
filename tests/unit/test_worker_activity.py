"""How a worker's steps are recorded, on a worker that only replays graphs."""

import sys
from types import SimpleNamespace as Fake

import pytest

from harness.child.protocol.readback import Activity, Step
from harness.child.readback import replays
from harness.child.readback.activity import StepRecorder


class FakeWorker:
    """A step does whatever it is handed."""

    def __init__(self, monkeypatch, drafts=0, hears=True):
        self.vllm_config = Fake(speculative_config=Fake(num_speculative_tokens=drafts) if drafts else None)
        self.model_runner = Fake(drafter=Fake(propose=self._propose) if drafts else None)
        self._context = Fake(_forward_context=None)
        monkeypatch.setitem(sys.modules, "vllm.forward_context", self._context)
        monkeypatch.setitem(sys.modules, "vllm.platforms", Fake(current_platform=Fake(device_type="cuda")))

        def listen(device_type, on_replay):
            self._on_replay = on_replay
            return hears

        monkeypatch.setattr(replays, "listen", listen)
        self.recorder = StepRecorder()
        self.recorder.watch(self)

    def execute_model(self, scheduled, work=lambda: None):
        return work()

    def replay(self, *modes):
        for mode in modes:
            self._context._forward_context = mode and Fake(cudagraph_runtime_mode=Fake(name=mode))
            self._on_replay()

    def _propose(self, *modes, dummy_run=False):
        self.replay(*modes)
        return "drafts"


def batch(new=None, running=None, drafts=None):
    """`new` has each request's (prompt length, cached, tokens), and `running` its (cached, tokens)."""
    new, running = new or {}, running or {}
    return Fake(
        scheduled_new_reqs=[
            Fake(req_id=name, prompt_token_ids=[0] * length, num_computed_tokens=cached)
            for name, (length, cached, _) in new.items()
        ],
        scheduled_cached_reqs=Fake(req_ids=list(running), num_computed_tokens=[each[0] for each in running.values()]),
        num_scheduled_tokens={name: each[-1] for name, each in (new | running).items()},
        scheduled_spec_decode_tokens={name: [0] * count for name, count in (drafts or {}).items()},
    )


FIRST = batch(new={"a": (6, 0, 6), "b": (9, 0, 8)})


@pytest.mark.parametrize(
    ("drafts", "second", "requests", "tokens", "prefills", "later_chunks", "uniform"),
    [
        pytest.param(0, batch(running={"a": (6, 1)}), 1, 1, 0, 0, True, id="a decode"),
        pytest.param(0, batch(new={"c": (1, 0, 1)}), 1, 1, 1, 0, True, id="a prompt of one token"),
        pytest.param(0, batch(running={"a": (6, 1), "b": (8, 1)}), 2, 2, 1, 1, True, id="a last chunk of one token"),
        pytest.param(0, batch({"c": (5, 0, 5)}, {"a": (6, 1)}), 2, 6, 1, 0, False, id="a mixed step"),
        pytest.param(0, batch(new={"c": (20, 16, 4)}), 1, 4, 1, 1, False, id="a hit of the prefix cache"),
        pytest.param(0, batch(running={"a": (16, 5)}), 1, 5, 1, 1, False, id="resumed beyond its prompt"),
        pytest.param(3, batch(running={"a": (6, 4)}, drafts={"a": 3}), 1, 4, 0, 0, True, id="a decode with drafts"),
        pytest.param(3, batch(running={"a": (6, 2)}, drafts={"a": 1}), 1, 2, 0, 0, False, id="with fewer drafts"),
    ],
)
def test_what_was_in_a_step(monkeypatch, drafts, second, requests, tokens, prefills, later_chunks, uniform):
    worker = FakeWorker(monkeypatch, drafts)
    for scheduled in (FIRST, batch(), second):
        worker.execute_model(scheduled)
    first, later = worker.recorder.report().steps
    assert first == Step(
        2, 14, prefills=2, later_chunks=0, uniform=False, dispatch_mode="eager", prefill_tokens=14, context=8
    )
    sizes = {name: getattr(later, name) for name in ("context", "prefill_tokens", "spared_tokens")}
    assert later == Step(requests, tokens, prefills, later_chunks, uniform, "eager", **sizes)


def test_steps_are_handed_out_once_and_can_be_forgotten(monkeypatch):
    worker = FakeWorker(monkeypatch)
    worker.execute_model(FIRST)
    assert [len(worker.recorder.new_steps()) for _ in range(2)] == [1, 0]
    worker.recorder.forget_steps()
    worker.execute_model(batch(running={"a": (6, 1)}))
    assert [step.context for step in worker.recorder.report().steps] == [7]
    assert worker.recorder.new_steps() == worker.recorder.report().steps


def test_a_step_names_the_functions_that_sampled_it_even_after_it(monkeypatch):
    def flashinfer_sample(logits):
        return "tokens"

    sampler = Fake(flashinfer_sample=flashinfer_sample)
    monkeypatch.setitem(sys.modules, "vllm.v1.worker.gpu.sample.sampler", sampler)
    worker = FakeWorker(monkeypatch)
    worker.execute_model(FIRST)
    assert [sampler.flashinfer_sample("logits") for _ in range(2)] == ["tokens"] * 2
    worker.execute_model(batch(running={"a": (6, 1)}))
    assert [step.samplers for step in worker.recorder.report().steps] == [["flashinfer_sample"], []]


@pytest.mark.parametrize(
    ("modes", "way", "full", "piecewise"),
    [([], "eager", 0, 0), (["FULL"], "full", 1, 0), ([None], "full", 1, 0), (["PIECEWISE"] * 3, "piecewise", 0, 3)],
)
def test_a_step_ran_as_the_graphs_that_were_replayed_within_it(monkeypatch, modes, way, full, piecewise):
    worker = FakeWorker(monkeypatch)
    worker.replay("FULL")  # An idle rank's dummy batch.
    worker.execute_model(FIRST, lambda: worker.replay(*modes))
    activity = worker.recorder.report()
    assert ([step.dispatch_mode for step in activity.steps], activity.replays) == (
        [way],
        {"full": full, "piecewise": piecewise},
    )


def test_a_drafters_replays_are_its_own_even_inside_the_targets_step(monkeypatch):
    worker = FakeWorker(monkeypatch, drafts=3)
    drafter = worker.model_runner.drafter
    assert worker.execute_model(FIRST, lambda: drafter.propose("FULL")) == "drafts"
    drafter.propose("PIECEWISE")
    drafter.propose("FULL", dummy_run=True)
    activity = worker.recorder.report()
    assert (activity.steps[0].dispatch_mode, activity.replays) == ("eager", {"full": 0, "piecewise": 0})
    assert activity.drafter == ["full", "piecewise"]


def test_one_step_that_cannot_be_read_leaves_all_unknown_and_still_runs(monkeypatch):
    worker = FakeWorker(monkeypatch, hears=False)
    outputs = [worker.execute_model(scheduled, lambda: "output") for scheduled in (FIRST, object(), FIRST)]
    assert (outputs, worker.recorder.report()) == (["output"] * 3, Activity(None, [], None))
