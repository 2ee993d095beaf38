"""The shipped n-gram rule, from the engine's counters to the verdict."""

from collections import Counter
from types import SimpleNamespace

import pytest

from harness.child import adapter
from harness.child.protocol.engine import Counts, TextOptions
from harness.child.workloads import text, text_plan
from harness.child.workloads.engine import Engine
from harness.matrix import loader
from harness.run.check import Check
from harness.run.judges import acceptance
from tests.unit.builders import call, configuration, generated, trial

DRAFTING = {"drafts": 3}


@pytest.fixture
def judged(monkeypatch):
    """Runs the workload on a driver that only counts. `repeated` and `other` are (accepted, drafted) for one call."""

    def run(repeated, other, proof):
        totals, steps = Counter(), []

        def generate(requests, logprobs):
            accepted, drafted = repeated if steps[-1] == text_plan.REPEATED else other
            totals.update(accepted_tokens=accepted, draft_tokens=drafted)
            return requests, []

        monkeypatch.setattr(adapter, "drafts_with_logprobs", lambda: True)
        engine = Engine(
            SimpleNamespace(
                generate=generate, can_be_asked=True, refusal=lambda _: None, counts=lambda: Counts(**totals)
            ),
            configuration(**DRAFTING),
            SimpleNamespace(max_logprobs=20, get_vocab_size=lambda: 1000),
            SimpleNamespace(send=lambda message: steps.append(getattr(message, "step", None))),
        )
        engine.prose = lambda: range(1000)
        output = text.run(engine, TextOptions(preempt=False))
        return acceptance.judge(output, trial(settings={"prove": proof}, config=DRAFTING, **totals))

    return run


def shipped_proof():
    cases = loader.load(loader.shipped() / "speculative_decoding.yaml").cases
    return next(case for case in cases if case.axes["drafter"] == "ngram").given()["prove"]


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
def test_an_ngram_drafter_is_judged_on_repeated_text(judged, repeated, other, complaint):
    cause = judged(repeated, other, shipped_proof()).wrong
    message = complaint and f"{complaint} draft tokens were accepted on repeated text, and the case needs 50%"
    assert (cause and cause.message) == message


def test_the_overall_rate_counts_every_step(judged):
    assert judged((24, 30), (2, 90), {"acceptance_rate": 0.05}).wrong is None
    cause = judged((24, 30), (2, 90), {"acceptance_rate": 0.2}).wrong
    assert cause.message == "42 of 840 draft tokens were accepted, and the case needs 20%"
    assert (cause.type, cause.phase) == ("LowAcceptance", "generate")


def test_a_rate_that_cannot_be_read_is_unverified():
    output = generated(call(), call(text_plan.REPEATED))
    proof = shipped_proof() | {"acceptance_rate": 0.2}
    findings = acceptance.judge(output, trial(settings={"prove": proof}, config=DRAFTING))
    assert (findings.wrong, findings.unverified) == (None, ("acceptance_rate", "repeat_acceptance_rate"))


def test_a_case_that_needs_drafts_fails_on_an_engine_without_a_drafter():
    findings = acceptance.judge(generated(call()), trial(settings={"prove": {"acceptance_rate": 0}}))
    assert findings.wrong.message == "0 of 0 draft tokens were accepted, and the case needs 0%"


@pytest.mark.parametrize("before", [{}, {"draft_tokens": 0, "accepted_tokens": 0}])
def test_the_counts_on_repeated_text_are_evidence_without_a_rule(before):
    output = generated(call(**before), call(text_plan.REPEATED, draft_tokens=9, accepted_tokens=0))
    findings = acceptance.judge(output, trial(config=DRAFTING, draft_tokens=9))
    assert (findings.wrong, findings.evidence) == (None, {"repeat_draft_tokens": 9, "repeat_accepted_tokens": 0})


@pytest.mark.parametrize(
    ("key", "step", "earlier"),
    [("acceptance_rate", None, "(0, 0)"), ("repeat_acceptance_rate", text_plan.REPEATED, "earlier")],
)
def test_a_script_counts_the_same_drafts(judged, key, step, earlier):
    findings = judged((0, 9), (0, 9), {key: 0.5})
    code = f"check_acceptance(drafts(engine, metric), {earlier}, least={{}})"
    assert (findings.wrong.step, findings.check) == (
        step,
        Check(code, (0.5,), before="earlier = drafts(engine, metric)"),
    )
