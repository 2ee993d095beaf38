"""Parallel engines of real vLLM on the simulated accelerator: each rank's part, and faults between the ranks."""

import pytest

from tests.engine.conftest import QUICK, with_one_attempt
from tests.engine.test_graphs import V1, axes, on_simchip
from tests.running import TESTS

pytestmark = [pytest.mark.engine, pytest.mark.slow]
PLANTED = {**QUICK, "PYTHONPATH": str(TESTS / "planted_transfers")}
DENSE, EXPERTS = "miniature:LlamaForCausalLM", "miniature:Qwen3MoeForCausalLM"
TENSOR = {"tensor_parallel_size": 2}
EXPERT = TENSOR | {"enable_expert_parallel": True}


def run(tmp_path, **variants):
    project = with_one_attempt(on_simchip(V1, tmp_path))
    project.matrix(model=DENSE, env=PLANTED, workload={"run": "text"}, axes=axes("NONE", split=variants))
    return project.run().results.cases


def test_each_rank_holds_experts_of_its_own(tmp_path):
    (case,) = run(tmp_path, expert={"model": EXPERTS, "engine": EXPERT})
    assert (case.status, case.unverified) == ("supported", [])
    assert [(rank["shard"], rank["experts"]) for rank in case.evidence["ranks"]] == [
        (0, list(range(16))),
        (1, list(range(16, 32))),
    ]


def test_each_stage_of_a_pipeline_holds_layers_of_its_own(tmp_path):
    (case,) = run(tmp_path, pipeline={"engine": {"pipeline_parallel_size": 2}})
    assert (case.status, case.unverified) == ("supported", [])
    assert [rank["layers"] for rank in case.evidence["ranks"]] == [[0], [1]]


@pytest.mark.parametrize(
    ("fault", "settings"),
    [("missing_all_reduce", {"engine": TENSOR}), ("experts_on_the_wrong_rank", {"model": EXPERTS, "engine": EXPERT})],
)
def test_a_fault_between_the_ranks_is_wrong_output(tmp_path, fault, settings):
    (case,) = run(tmp_path, planted=settings | {"env": {"PLANTED_FAULT": fault}})
    assert case.status == "wrong_output"
