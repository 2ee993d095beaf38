"""The real workloads and their judges on the toy stand-in: no alarm while it is healthy, and one for each fault."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.workloads.audio import Audio
from harness.workloads.audio import requests as audio
from harness.workloads.image import Image
from harness.workloads.image import requests as image
from harness.workloads.lora import Lora
from harness.workloads.lora import requests as lora
from harness.workloads.sampling import Sampling
from harness.workloads.sampling import requests as sampling
from harness.workloads.text import Text
from tests.unit.seeded import seeded
from tests.unit.toy_engine import Model, ToyDriver, ToyEngine, judged, no_fault, run, toy_trial

MEDIA = [(Image(), image.TOGETHER, "image"), (Audio(), audio.TOGETHER, "audio")]


def changing(name, change, where=lambda sampling: True):
    def fault(request):
        if request.sampling.get(name) is None or not where(request.sampling):
            return request
        return replace(request, sampling=request.sampling | {name: change(request.sampling[name])})

    return fault


def ignoring(name):
    return lambda request: replace(request, sampling={key: v for key, v in request.sampling.items() if key != name})


@settings(seeded, max_examples=16)
@given(
    seed=st.integers(0, 1000),
    spread=st.sampled_from([1, 2, 5]),
    precision=st.sampled_from([("float32", 0), ("bfloat16", 0.2)]),
)
def test_a_healthy_sampler_raises_no_alarm(seed, spread, precision):
    dtype, noise = precision
    findings = judged(Sampling(), seed=seed, model=Model(spread, noise), dtype=dtype)
    assert (findings.wrong, findings.no_proof, findings.unjudged) == (None, None, None)


def test_a_healthy_sampler_proves_every_adjustment_and_has_256_draws_at_each_temperature():
    findings = judged(Sampling())
    assert findings.steps_not_run == {}
    assert [each["limit"] for each in findings.evidence["draws"].values()] == [0.168] * 3


@pytest.mark.parametrize(
    ("fault", "step", "words"),
    [
        (changing("temperature", lambda _: 1), sampling.TEMPERATURE, "the draws at 0.3"),
        (changing("temperature", lambda _: 0), sampling.TEMPERATURE, "the draws at 1"),
        (changing("temperature", lambda old: min(old, 1)), sampling.TEMPERATURE, "the draws at 2"),
        (changing("temperature", lambda _: 0, lambda each: each.get("seed")), sampling.TEMPERATURE, "the draws at"),
        (changing("top_k", lambda old: old + 1), sampling.TEMPERATURE, "not among the best 16"),
        (changing("top_k", lambda _: 3, lambda each: each["top_k"] == 2), sampling.TRUNCATION, "among the best 2"),
        (ignoring("top_p"), sampling.TRUNCATION, "outside top_p=0.1"),
        (ignoring("min_p"), sampling.TRUNCATION, "less than 0.5 of the best"),
        (ignoring("presence_penalty"), sampling.PENALTIES, "with presence_penalty=2,"),
        (ignoring("frequency_penalty"), sampling.PENALTIES, "with frequency_penalty=2,"),
        (ignoring("repetition_penalty"), sampling.PENALTIES, "with repetition_penalty=2,"),
        (changing("presence_penalty", abs), sampling.PENALTIES, "with presence_penalty=-2,"),
        (ignoring("seed"), sampling.SEEDS, "of 8 requests repeated"),
        (ignoring("n"), sampling.SEEDS, "has 1 completions, not 4"),
        (changing("temperature", lambda _: 0, lambda each: "n" in each), sampling.SEEDS, "are all the same"),
        (ignoring("logit_bias"), sampling.ENDINGS, "with logit_bias="),
        (ignoring("stop"), sampling.ENDINGS, "after 8 tokens, not"),
        (ignoring("min_tokens"), sampling.ENDINGS, "ended after 1 tokens"),
        (changing("min_tokens", lambda old: old + 1), sampling.ENDINGS, "ended after 7 tokens"),
        (ignoring("prompt_logprobs"), sampling.PROMPT_LOGPROBS, "39 tokens came with 0 logprobs"),
    ],
)
def test_each_fault_of_the_sampler_is_wrong_in_its_step(fault, step, words):
    cause = judged(Sampling(), fault).wrong
    assert cause.step == step
    assert words in cause.message


def test_an_ignored_temperature_is_not_plain_green_on_a_model_too_flat_to_show_it():
    findings = judged(Sampling(), changing("temperature", lambda _: 1), model=Model(spread=0.1))
    said = "the draws would also have passed with their temperatures ignored, so they show nothing"
    assert (findings.wrong, findings.no_proof) == (None, said)


@pytest.mark.parametrize("workload", [Text(), Lora(), Image(), Audio()])
def test_an_engine_that_uses_its_inputs_is_right(workload):
    findings = judged(workload)
    assert (findings.wrong, findings.no_proof, findings.unjudged, findings.steps_not_run) == (None, None, None, {})


@pytest.mark.parametrize("served", [lambda adapter: None, lambda adapter: replace(adapter, seed=adapter.seed ^ 1)])
def test_an_ignored_or_swapped_adapter_is_wrong_wherever_one_was_sent(served):
    findings = judged(Lora(), lambda request: replace(request, adapter=request.adapter and served(request.adapter)))
    assert findings.judgement["wrong_steps"] == [lora.TOGETHER, lora.ALONE, lora.CACHED, lora.MIXED]


def test_an_engine_that_takes_one_adapter_at_a_time_has_no_step_missing():
    assert judged(Lora(), scalars={"max_loras": 1}).steps_not_run == {}


@pytest.mark.parametrize(("workload", "step", "kind"), MEDIA)
@pytest.mark.parametrize("served", [lambda medium: None, lambda medium: replace(medium, number=0)])
def test_an_ignored_or_stale_input_is_wrong(workload, step, kind, served):
    findings = judged(workload, lambda request: replace(request, medium=request.medium and served(request.medium)))
    assert findings.wrong.step == step


@pytest.mark.parametrize(("workload", "step", "kind"), MEDIA)
def test_an_input_that_changes_nothing_proves_nothing(workload, step, kind):
    findings = judged(workload, model=Model(heeds_inputs=False))
    said = f"the output would also have passed for the other {kind} input, so it shows nothing"
    assert (findings.wrong, findings.no_proof) == (None, said)


def without_adapter(request):
    return replace(request, adapter=None)


@pytest.mark.parametrize(
    ("fault", "request_index", "has_a_size"),
    [
        (changing("temperature", lambda _: 1), None, False),
        (changing("temperature", lambda _: 0), None, False),
        (ignoring("top_p"), None, False),
        (changing("top_p", lambda old: old / 2), None, False),
        (ignoring("frequency_penalty"), 2, True),
        (ignoring("seed"), None, False),
        (changing("temperature", lambda _: 0, lambda each: "n" in each), None, False),
        (ignoring("n"), 20, False),
        (ignoring("stop"), None, False),
        (ignoring("min_tokens"), None, False),
        (lambda each: replace(each, new_tokens=min(each.new_tokens, 31)), 0, False),
        (lambda each: replace(each, prompt=each.prompt[:11]), None, False),
        (without_adapter, 2, True),
    ],
)
def test_the_wrong_step_alone_is_wrong_with_the_fault_and_right_without(fault, request_index, has_a_size):
    """A reproducing script and `shrink` repeat the recorded actions, and judge only the step that was wrong."""
    workload, trial = Lora() if fault is without_adapter else Sampling(), toy_trial(Model())
    engine = ToyEngine(ToyDriver(Model(), 0, fault))
    output = run(workload, engine)
    wrong = workload.judge(output, trial).wrong
    assert (wrong.request, wrong.ratio_to_limit > 1) == (request_index, has_a_size)
    judge = wrong.judge or workload.judge
    assert judge(output.of_step(wrong.step), trial).wrong == wrong

    for each, is_wrong in ((fault, True), (no_fault, False)):
        again = ToyEngine(ToyDriver(Model(), 1, each))
        for action in engine.actions:
            if action.step == wrong.step:
                getattr(again, action.method)(*action.arguments())
        findings = judge(again.transcript, trial)
        assert bool(findings.wrong) == is_wrong
        assert is_wrong or not findings.no_proof
