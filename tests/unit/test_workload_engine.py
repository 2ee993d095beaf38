"""What `Engine` records for a workload, on the toy stand-in."""

from collections import Counter
from types import SimpleNamespace

import pytest

from harness.child import vllm_compat
from harness.child.jobs.engine import _logprobs_to_ask_for
from harness.child.protocol.readback import Counts
from harness.child.protocol.requests import Request
from harness.child.protocol.transcript import Action
from harness.child.readback.metrics import ENGINE_STEPS, RUNNING_REQUESTS
from harness.child.workload_api import engine as engine_module
from harness.workloads.text import Text
from tests.unit.toy_engine import Model, ToyDriver, ToyEngine, run, toy_trial


def test_an_action_is_recorded_before_it_can_kill_the_engine():
    engine = ToyEngine(ToyDriver(Model(), fault=lambda request: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        engine.generate("s", [Request([1], 2)])
    assert (engine.actions, engine.transcript.batches) == ([Action("generate", "s", [Request([1], 2)])], [])


def test_a_batch_has_the_growth_of_the_counts_and_none_for_what_vllm_does_not_count():
    driver = ToyDriver(Model())
    readings = iter([{}, *({"vllm:num_preemptions": total} for total in (2, 2, 5))])
    driver.metrics = lambda: next(readings)
    engine = ToyEngine(driver)
    counts = [engine.generate("s", [Request([1], 2)]).counts for _ in range(2)]
    assert counts == [Counts(preemptions=2), Counts(preemptions=3)]


class SteppingDriver(ToyDriver):
    """Each step gives every request one token. A request that is aborted in vain runs on, unseen by its client."""

    def __init__(self, obeys_aborts):
        super().__init__(Model())
        self._obeys_aborts, self._tokens_left, self._steps = obeys_aborts, Counter(), 100

    def submit(self, requests, logprobs):
        request_ids = super().submit(requests, logprobs)
        self._tokens_left.update({key: each.new_tokens for key, each in zip(request_ids, requests, strict=True)})
        return request_ids

    def step(self):
        self._steps += 1
        self._tokens_left -= Counter(self._tokens_left.keys())
        return {key: self._running.pop(key) for key in list(self._running) if key not in self._tokens_left}

    def abort(self, request_id):
        super().abort(request_id)
        if self._obeys_aborts:
            del self._tokens_left[request_id]

    def metrics(self):
        return {ENGINE_STEPS: self._steps, RUNNING_REQUESTS: len(self._tokens_left)}


@pytest.mark.parametrize(("driver", "steps"), [(SteppingDriver(True), 3), (SteppingDriver(False), 40)])
def test_an_abort_counts_the_engines_steps_until_it_is_idle(monkeypatch, driver, steps):
    monkeypatch.setattr(engine_module, "POLL_SECONDS", 0)
    engine = ToyEngine(driver)
    engine.abort("s", [Request([1], 40)])
    assert [each.engine_steps for each in engine.transcript.aborted_batches] == [steps]


def test_an_abort_has_no_count_if_vllm_keeps_no_metrics():
    engine = ToyEngine(ToyDriver(Model()))
    engine.abort("s", [Request([1], 40)])
    assert [each.engine_steps for each in engine.transcript.aborted_batches] == [None]


@pytest.mark.parametrize(
    ("model", "drafter", "count"),
    [
        ({}, None, 5),
        ({"logprobs_mode": "raw_logprobs", "max_logprobs": -1}, None, 5),
        ({"max_logprobs": 2}, None, 2),
        ({"logprobs_mode": "raw_logits"}, None, None),
        ({"logprobs_mode": "processed_logprobs"}, None, None),
        ({}, "ngram", None),
    ],
)
def test_logprobs_are_asked_for_only_where_the_reference_has_the_same(monkeypatch, model, drafter, count):
    monkeypatch.setattr(vllm_compat, "drafts_with_logprobs", lambda: False)
    config = SimpleNamespace(model_config=SimpleNamespace(**{"max_logprobs": 20, **model}), speculative_config=drafter)
    assert _logprobs_to_ask_for(config) == count


@pytest.mark.parametrize(("engines_model", "is_wrong"), [(Model(), False), (Model(noise=3), True)])
def test_text_without_logprobs_is_still_judged_by_its_gaps(engines_model, is_wrong):
    output = run(Text(), ToyEngine(ToyDriver(engines_model), logprobs=None))
    findings = Text().judge(output, toy_trial(Model(), logprobs=None))
    assert (bool(findings.wrong), list(findings.judgement["measured"])) == (is_wrong, ["max_gap", "max_request_gap"])
