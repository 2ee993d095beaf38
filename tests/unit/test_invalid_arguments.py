"""Which refusals are slips of the matrix. tests/engine/test_pasted.py has real vLLM raise them."""

from types import SimpleNamespace as Fake

import pytest

from harness.child.exceptions import UnknownArgument
from harness.child.incidents import describe
from harness.judging.failure import Failure, FailureKind
from harness.matrix.schema.matrix_file import Rule
from harness.results.record import Cause
from harness.run.deciding.status import decide
from harness.run.diagnosis.errors import classify
from harness.run.kinds.invalid_arguments import invalid_argument
from harness.run.observing.observation import Observation


def status(failure, **rule):
    plan = Fake(case=Fake(rule=lambda versions: Rule(**rule) if rule else None), packages=Fake(versions={}))
    return decide(failure, invalid_argument(plan, Observation(failure)), None).status


def pydantics(kind):
    return f"1 validation error for CacheConfig\ncache_dtype\n  No [type={kind}, input_value='fp9', input_type=str]"


@pytest.mark.parametrize(
    ("kind", "message", "phase", "expected"),
    [
        ("ValidationError", pydantics("literal_error"), "configure", "blocked"),
        ("ValidationError", pydantics("int_parsing"), "configure", "blocked"),
        ("ValidationError", pydantics("value_error"), "configure", "rejected"),
        ("ValidationError", pydantics("assertion_error"), "configure", "rejected"),
        ("ValidationError", pydantics("literal_error"), "build", "rejected"),
        ("ValueError", "vllm serve: argument --dtype: invalid choice: 'x'", "configure", "blocked"),
        ("ValueError", "Unknown attention backend: 'X'. Valid options are: A", "configure", "blocked"),
        ("ValueError", "awq quantization is currently not supported in acme.", "configure", "rejected"),
    ],
)
def test_a_value_that_vllm_lacks_is_blocked_and_one_that_it_refuses_is_not(kind, message, phase, expected):
    assert status(Failure(FailureKind.REFUSAL, Cause(type=kind, message=message, phase=phase))) == expected


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, "blocked"),
        ({"status": "crashed"}, "blocked"),
        ({"status": "rejected", "error": {"match": "Sleep mode"}}, "blocked"),
        ({"status": "rejected", "error": {"match": "swap_space"}}, "rejected"),
        ({"status": "rejected", "error": {"type": "TypeError"}}, "rejected"),
    ],
)
def test_only_a_rule_that_expects_this_refusal_makes_it_a_verdict(rule, expected):
    with pytest.raises(UnknownArgument) as caught:
        raise UnknownArgument("this vLLM has no 'swap_space'")
    assert status(classify(describe(caught.value), "configure"), **rule) == expected


def test_a_dropped_key_and_a_model_for_no_workload_are_blocked_in_a_run(project):
    project.stand_in(
        {"reward": {"runner": "pooling", "architecture": "QwenForRewardModel"}}, workload={"run": "pooling"}
    )
    for stage in ("config", "generate"):
        project.stand_in({stage: {}}, name=stage, stage=stage, engine={"compilation-config.cudagraph_mod": "FULL"})
    cases = project.run().by("v")
    assert {name: (case.status, case.cause.type) for name, case in cases.items()} == {
        "config": ("blocked", "UnknownArgument"),
        "generate": ("blocked", "UnknownArgument"),
        "reward": ("blocked", "NoWorkload"),
    }
    assert "'compilation_config.cudagraph_mod' (the nearest is 'cudagraph_mode')" in cases["config"].cause.message
