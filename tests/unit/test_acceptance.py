"""The shipped n-gram rule, from the engine's counters to the verdict."""

import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from harness.child import engine, workload
from harness.matrix import loader
from harness.matrix.settings import Proof
from harness.results.record import CaseResult
from harness.run import acceptance, effective
from tests.unit.test_verdicts import ENGINE

SETTINGS = ENGINE | {"num_speculative_tokens": 3}


@pytest.fixture
def recorded(monkeypatch):
    """Runs the workload on a driver that only counts. Each argument is (accepted, drafted) for one call."""

    def run(repeated, other):
        totals = Counter()
        steps = (step for step, _ in workload.plan(range(1000), SETTINGS, False).calls)

        def generate(requests, logprobs):
            accepted, drafted = repeated if next(steps) == workload.REPEATED else other
            totals.update(accepted_tokens=accepted, draft_tokens=drafted)
            return requests, []

        tokenizer = SimpleNamespace(encode=lambda *_, **__: range(1000))
        tokenizers = SimpleNamespace(from_pretrained=lambda *_, **__: tokenizer)
        monkeypatch.setitem(sys.modules, "transformers", SimpleNamespace(AutoTokenizer=tokenizers))
        monkeypatch.setattr(engine, "_metrics", lambda: dict(totals))
        monkeypatch.setattr(engine.worker, "settings", lambda _: SETTINGS)
        monkeypatch.setattr(engine.adapter, "drafts_with_logprobs", lambda: True)
        driver = SimpleNamespace(generate=generate, read_back=list, in_process=lambda: True)
        model = SimpleNamespace(tokenizer="", trust_remote_code=False, max_logprobs=20, get_vocab_size=lambda: 1000)
        result = engine._generate(driver, SimpleNamespace(model_config=model), {"preempt": False})
        values, evidence = effective.from_engine(result)
        return CaseResult(matrix="m", id="i", axes={}, status="supported", effective=values, evidence=evidence)

    return run


def shipped_proof():
    cases = loader.load(loader.shipped() / "speculative_decoding.yaml").cases
    return next(case for case in cases if case.axes["drafter"] == "ngram").settings().prove


@pytest.mark.parametrize(
    ("repeated", "other", "complaint"),
    [
        pytest.param((24, 30), (2, 90), None, id="healthy, with filler"),
        pytest.param((24, 24), (0, 1), None, id="healthy, without filler"),
        pytest.param((0, 93), (1, 90), "0 of 93", id="only filler"),
        pytest.param((16, 48), (2, 90), "16 of 48", id="only the first draft is right"),
        pytest.param((0, 0), (9, 9), "0 of 0", id="no draft where it counts"),
    ],
)
def test_an_ngram_drafter_is_judged_on_repeated_text(recorded, repeated, other, complaint):
    cause = acceptance.too_low(recorded(repeated, other), shipped_proof())
    message = complaint and f"{complaint} draft tokens were accepted on repeated text, and the case needs 50%"
    assert (cause and cause.message) == message


def test_the_overall_rate_counts_every_step(recorded):
    record = recorded((24, 30), (2, 90))
    assert acceptance.too_low(record, Proof(acceptance_rate=0.04)) is None
    assert acceptance.too_low(record, Proof(acceptance_rate=0.2)).message.startswith("42 of 840 draft tokens")


def test_a_rate_that_cannot_be_read_is_unverified(recorded):
    record = recorded((0, 0), (0, 0))
    record.evidence["repeat_draft_tokens"] = record.effective["speculation"] = None
    assert acceptance.too_low(record, shipped_proof()) is None
    assert record.unverified == ["repeat_acceptance_rate"]
