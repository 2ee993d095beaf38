"""Fitting the workload to a platform that admits less than its context."""

import math

import pytest

from harness.child.workloads import text_plan
from harness.child.workloads.request_limit import RequestLimit, fit
from tests.unit.builders import configuration


@pytest.fixture
def plan():
    return text_plan.plan(range(1000), configuration(), preempt=False)


def admitting(rule):
    return lambda request: None if rule(len(request.prompt), request.new_tokens) else "too long"


@pytest.mark.parametrize("admits", [True, False])
def test_a_platform_that_admits_all_or_nothing_states_no_limit(plan, admits):
    assert fit(plan, admitting(lambda *_: admits)) == (plan, None)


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
    fitted, limit = fit(plan, refusal)
    assert limit == RequestLimit(prompt, new_tokens, "too long")
    (longest,) = dict(fitted.calls)[text_plan.FULL]
    assert (len(longest.prompt), longest.new_tokens) == (prompt, new_tokens)
    assert fitted.not_run.get(text_plan.FULL) == (admitted and f"the platform admits {admitted} of the 1,024 tokens")
    for (step, before), (its_step, after) in zip(plan.calls, fitted.calls, strict=True):
        assert step == its_step
        for planned, sent in zip(before, after, strict=True):
            assert refusal(sent) is None
            assert sent == planned or refusal(planned)
