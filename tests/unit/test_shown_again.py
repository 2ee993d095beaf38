"""The check that a judge names for its complaint fires in a script's lines with the fault, and not without."""

import math
from dataclasses import replace
from types import SimpleNamespace as Namespace

import pytest
from harness.child.script import features, tokens
from harness.child.workloads import lora, sampling
from harness.child.workloads.replay import Replayed
from harness.run.check import Check
from harness.run.judges import scoring
from harness.run.judges.lora import Lora
from harness.run.judges.sampling import Sampling
from harness.run.references.protocol import TRANSFORMERS, Scored
from harness.run.reproducer.calls import Calls

from harness.child.protocol.reference import REFERENCE_TOP_LOGPROBS
from harness.child.protocol.requests import GREEDY, Adapter, Request
from harness.child.protocol.transcript import Generate
from harness.run.reproducer.literals import Literals
from tests.unit.builders import call, configuration, generated, score, trial
from tests.unit.test_toy_workloads import changing, ignoring
from tests.unit.toy_engine import Driver, Model, ToyEngine


def as_vllm_has_it(output, request):
    def rows(logprobs):
        return [{token: Namespace(logprob=logprob) for token, logprob in row} for row in logprobs]

    done = [
        Namespace(token_ids=each.tokens, logprobs=rows(each.logprobs), text=each.text, finish_reason=each.finish_reason)
        for each in output.completions
    ]
    of_the_prompt = output.prompt_logprobs and [None, *rows(output.prompt_logprobs)]
    return Namespace(prompt_token_ids=output.prompt, prompt_logprobs=of_the_prompt, outputs=done, request=request)


def run_script(calls, step, check, fault):
    driver, literal = Driver(Model(), 1, fault), Literals(str)
    defaults = {**GREEDY, "logprobs": 2, **check.sampling}

    def request(prompt, adapter=None, **own):
        return Namespace(prompt=prompt, adapter=adapter, own=own, sampling=defaults | own)

    def answer(each):
        own = {name: value for name, value in each.own.items() if name != "max_tokens"}
        sent = Request(each.prompt, each.own["max_tokens"], own, each.adapter)
        return as_vllm_has_it(driver.generate([sent], defaults["logprobs"])[1][0], each)

    names = {**vars(features), **vars(tokens), "say": str, "engine": None, "request": request}
    names |= {"generate": lambda _, *sent: list(map(answer, sent)), "lora": lambda seed: Adapter("toy", seed)}
    names["reference"] = tokens.remembered(check.remembered)
    actions = [Generate(each.step, each.requests, 2) for each in calls if each.step == step]
    lines = Calls(literal, "offline", "busy", 1).lines(actions, step, check)
    exec("\n".join([*lines, literal.filled(check.code, *check.values)]), names)


def without_adapter(request):
    return replace(request, adapter=None)


@pytest.mark.parametrize(
    ("fault", "kind", "request_number", "divisible"),
    [
        (changing("temperature", lambda _: 1), "check_temperature", None, False),
        (changing("temperature", lambda _: 0), "check_draws", None, False),
        (ignoring("top_p"), "check_cuts", None, False),
        (ignoring("frequency_penalty"), "check_choice", 2, True),
        (ignoring("seed"), "check_seeds", None, False),
        (changing("temperature", lambda _: 0, lambda each: "n" in each), "check_seeds", None, False),
        (ignoring("n"), "check_form", 16, True),
        (ignoring("stop"), "check_ending", 1, False),
        (ignoring("min_tokens"), "check_ending", 2, False),
        (lambda each: replace(each, new_tokens=min(each.new_tokens, 31)), "check_form", 0, True),
        (lambda each: replace(each, prompt=each.prompt[:11]), "check_prompt", 4, False),
        (without_adapter, "check_tokens", 2, True),
    ],
)
def test_a_fault_of_the_toy_engine(capsys, fault, kind, request_number, divisible):
    requests, judge = (lora, Lora()) if fault is without_adapter else (sampling, Sampling())
    output = requests.run(ToyEngine(Model(), 0, fault, configuration()), 0)
    given = trial(reference=Model().score)
    findings = judge.judge(output, given)
    check, step, whole = findings.check, findings.wrong.step, getattr(output, "generated", output)
    assert (check.kind, check.request, check.divisible) == (kind, request_number, divisible)
    assert check.sampling == (
        {"logprobs": REFERENCE_TOP_LOGPROBS} if kind in ("check_temperature", "check_draws", "check_cuts") else {}
    )
    assert (check.excess > 1) == (kind in ("check_choice", "check_tokens"))
    for each, is_there in ((fault, True), (lambda request: request, False)):
        run_script(whole.calls, step, check, each)
        assert ("reproduce: WRONG" in capsys.readouterr().out) == is_there
    alone = replace(whole, calls=[each for each in whole.calls if each.step == step])
    assert check.again(Replayed(alone, None), given).wrong == findings.wrong


def checked(*calls, scores=(), reference=TRANSFORMERS):
    return scoring.judge(generated(*calls), trial(reference=lambda _: Scored(reference, scores))).check


def test_one_wrong_request_is_checked_by_its_own_limits_and_a_mean_over_its_step():
    path = [(token, {1: -0.5, 2: -0.5, 9: -1.623}) for token in (1, 2)]
    limits = {"max_gap": 0.05, "max_request_gap": 0.1, "max_logprob_error": 0.1}
    assert checked(call("other"), call(), call(), scores=[score(), score(), score(0, 0, 0.12345)]) == Check(
        "check_tokens([results[1]], reference, {})",
        (limits,),
        request=1,
        excess=pytest.approx(1.2345),
        remembered={(0, 1): path},
        transformers_can_score=True,
    )
    mean = checked(call(), call(), scores=[score(0, 0.03, 0.03), score(0, 0.04, 0.04)], reference="vLLM, eager")
    assert (mean.code, mean.values) == ("check_tokens(results, reference, {})", ({"mean_logprob_error": 0.02},))
    assert (mean.request, list(mean.remembered), mean.transformers_can_score) == (1, [(0, 1), (1, 1)], False)


@pytest.mark.parametrize(
    ("changes", "plain"),
    [({"sampling": {"temperature": 1}}, True), ({"chat": "a"}, False), ({"adapter": 1}, False), ({"medium": 1}, False)],
)
def test_only_plain_text_goes_to_transformers_and_only_greedy_tokens_have_gaps(changes, plain):
    check = checked(replace(call(), requests=[Request([7], 2, **changes)]), scores=[score(0, 1, 1)])
    assert (check.transformers_can_score, "max_gap" in check.values[0]) == (plain, not plain)


@pytest.mark.parametrize(
    ("flawed", "check"),
    [
        (call(outputs=0), Check("check_form(results, count={}, vocabulary={})", (2, 10))),
        (call(rows=[[(1, math.nan), (9, 0)]] * 2), Check("check_form(results, count={}, vocabulary={})", (2, 10), 1)),
        (call(tokens=(1, 1), rows=[[(1, -2), (9, -1)]] * 2), Check("check_greedy(results[{}])", (1,), 1)),
    ],
)
def test_output_that_is_wrong_on_its_face(flawed, check):
    assert checked(call("other"), call(), flawed) == check
