"""Fitting the workload to a platform that admits less than its context."""

import math

import pytest

from harness.workloads.text import Text
from harness.workloads.text.plan import FULL
from harness.workloads.text.request_limit import RequestLimit, fit_to_platform
from tests.unit.builders import text_plan
from tests.unit.toy_engine import Model, ToyDriver, ToyEngine, run, toy_trial


@pytest.fixture
def plan():
    return text_plan()


def admitting(rule):
    return lambda request: None if rule(len(request.prompt), request.new_tokens) else "too long"


@pytest.mark.parametrize("admits", [True, False])
def test_a_platform_that_admits_all_or_nothing_states_no_limit(plan, admits):
    assert fit_to_platform(plan, admitting(lambda *_: admits)) == (plan, None)


@pytest.mark.parametrize(
    ("rule", "prompt", "new_tokens", "admitted"),
    [
        pytest.param(lambda prompt, new: math.ceil(prompt / 64) * 64 + new <= 1024, 960, 64, None, id="pads prompts"),
        pytest.param(lambda prompt, new: prompt + new < 1024, 1015, 8, "1,023", id="keeps a token back"),
        pytest.param(lambda prompt, new: prompt <= 300, 300, 256, "556", id="limits prompts"),
    ],
)
def test_the_longest_request_that_is_admitted_runs_with_every_other_step(plan, rule, prompt, new_tokens, admitted):
    refusal = admitting(rule)
    fitted, limit = fit_to_platform(plan, refusal)
    assert limit == RequestLimit(prompt, new_tokens, "too long")
    (longest,) = dict(fitted.batches)[FULL]
    assert (len(longest.prompt), longest.new_tokens) == (prompt, new_tokens)
    assert fitted.steps_not_run.get(FULL) == (admitted and f"the platform admits {admitted} of the 1,024 tokens")
    for (step, before), (its_step, after) in zip(plan.batches, fitted.batches, strict=True):
        assert step == its_step
        for planned, sent in zip(before, after, strict=True):
            assert refusal(sent) is None
            assert sent == planned or refusal(planned)


def test_a_platforms_limit_is_evidence_and_the_rest_of_the_context_is_listed():
    driver = ToyDriver(Model())
    driver.refusal = admitting(lambda prompt, new: prompt + new < 1024)
    findings = Text().judge(run(Text(), ToyEngine(driver)), toy_trial(Model()))
    assert findings.evidence["request_limit"] == {"prompt_tokens": 1015, "new_tokens": 8, "refusal": "too long"}
    assert (findings.wrong, findings.steps_not_run[FULL]) == (None, "the platform admits 1,023 of the 1,024 tokens")
