"""Drafters and data parallelism on real vLLM."""

import pytest

from harness.matrix import loader
from tests.engine.conftest import EAGER, PLANTED, QUICK, on, with_one_attempt

pytestmark = [pytest.mark.engine, pytest.mark.slow]
NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 2, "prompt_lookup_max": 4}
RANDOM_EAGLE = {
    "method": "eagle",
    "model": str(loader.shipped() / "data/eagle_head"),
    "num_speculative_tokens": 3,
    "draft_load_config": {"load_format": "dummy"},
}
TWO_RANKS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1"}


def test_a_drafter_is_proved_by_its_acceptance_and_its_class(project, whole_vocabulary):
    ngram, eagle = ({"engine": {"speculative_config": config}} for config in (NGRAM, RANDOM_EAGLE))
    axis = {
        "ngram": ngram | {"prove": {"acceptance_rate": 0.05, "effective": {"proposer": "NgramProposer"}}},
        "right_text": eagle,
        "needs_acceptance": eagle | {"prove": {"acceptance_rate": 0.05}},
        "other_class": eagle | {"prove": {"effective": {"proposer": "DPMluEagleProposer"}}},
    }
    project.matrix(model=whole_vocabulary, env=QUICK, axes=EAGER | {"v": axis})
    cases = with_one_attempt(project).run().by("v")
    assert [case.status for case in cases.values()] == ["supported", "supported", "wrong_output", "fallback"]
    assert cases["needs_acceptance"].cause.type == "LowAcceptance"
    assert cases["other_class"].fallbacks == ["proposer: DPMluEagleProposer -> EagleProposer"]


def test_ngram_really_drafts_on_the_oldest_vllm(tmp_path, small):
    """Its CPU runner refuses all speculation, so a stand-in lifts that and supplies what the runner lacks."""
    project = on("oldest", tmp_path)
    # In process, that release never hands the drafts to its scheduler.
    env = PLANTED | {"STAND_IN_CPU_SPECULATION": "1", "VLLM_ENABLE_V1_MULTIPROCESSING": "1"}
    axes = EAGER | {"workload": "text"}
    project.matrix(
        model=small, env=env, engine={"speculative_config": NGRAM}, prove={"acceptance_rate": 0.05}, axes=axes
    )
    (case,) = project.run().results.cases
    assert (case.status, case.evidence["accepted_tokens"] > 0) == ("supported", True)
    assert "only the gaps" in case.judgement.weaker


def test_data_parallel_with_an_idle_rank(project, whole_vocabulary):
    engine = {"speculative_config": RANDOM_EAGLE, "data_parallel_size": 2}
    project.matrix(model=whole_vocabulary, env=QUICK | TWO_RANKS, engine=engine, workload={"ranks": "idle"}, axes=EAGER)
    (case,) = project.run().results.cases
    assert (case.status, case.evidence["workers"], case.evidence["busy_workers"]) == ("supported", 2, 1)


def test_a_crash_behind_a_dead_engine_is_dug_out(project, models):
    project.matrix(model=str(models / "experts"), env=QUICK | TWO_RANKS, engine={"data_parallel_size": 2}, axes=EAGER)
    (case,) = project.run("--matrix-isolate").results.cases
    assert (case.status, case.cause.type) == ("crashed", "NotImplementedError")
    assert "all_gatherv" in case.cause.message


def test_a_compiled_engine_and_the_eager_reference(project, small):
    """The CPU has one attention backend, so the reference shares it and vouches for none of these."""
    axes = {"device": "cpu", "compilation_mode": ["NONE", "STOCK_TORCH_COMPILE", "VLLM_COMPILE"]}
    project.matrix(model=small, judge={"reference": "eager"}, axes=axes)
    assert [
        (case.effective["compilation_mode"], case.status, case.unverified) for case in project.run().results.cases
    ] == [
        ("NONE", "supported", ["output"]),
        ("NONE", "fallback", ["output"]),
        ("DYNAMO_TRACE_ONCE", "fallback", ["output"]),
    ]
