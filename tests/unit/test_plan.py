"""What a case needs of a machine's memory."""

from dataclasses import replace

import pytest

from harness.judging.failure import NoVerdict
from harness.matrix import loader
from harness.matrix.yaml_file.source import MatrixError
from harness.run.planning.plan import engine_environment
from harness.run.recording.records import status_of
from tests.unit.builders import GIB, plan, plan_on


@pytest.fixture
def case(tmp_path):
    def load(settings):
        path = tmp_path / "m.yaml"
        path.write_text(f"axes: {{device: cuda}}\n{settings}\n")
        return loader.load(path).cases[0]

    return load


def shipped(name, **labels):
    cases = loader.load(loader.shipped() / f"{name}.yaml").cases
    return [case for case in cases if labels.items() <= case.axes.items()]


@pytest.mark.parametrize(
    ("typed", "count"),
    [
        ("20GB", 20 * 10**9),
        ("20 gb", 20 * 10**9),
        ("20G", 20 * 10**9),
        ("24 GiB", 24 * GIB),
        ("24Gi", 24 * GIB),
        ("1.5TB", 1500 * 10**9),
        ("512mib", GIB // 2),
        ("8589934592", 8 * GIB),
    ],
)
def test_a_size_as_people_type_it(case, typed, count):
    assert case(f"requires: {{memory: {typed}}}").settings().requires.memory == count


@pytest.mark.parametrize("typed", ["20", "0", "-1GB", "much", "20 GiBs", "true", "[20GB]", ".inf"])
def test_an_unclear_size_is_refused_with_an_example(case, typed):
    with pytest.raises(MatrixError, match=r"m\.yaml:2.*like '20GB'"):
        case(f"requires: {{memory: {typed}}}")


def test_only_units_that_are_not_known_to_be_too_small_are_fit(case):
    units = plan_on(case("requires: {memory: 24GiB}"), 16, 24, None, 80).units
    assert [unit.id for unit in units] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("ranks", "sizes", "reason"),
    [
        (1, (16, 16), "needs 24.0 GiB of memory, and cuda has 2 x 16.0 GiB"),
        (2, (16, 80), "needs 24.0 GiB of memory on each of 2 devices, and cuda has 1 x 16.0 GiB, 1 x 80.0 GiB"),
    ],
)
def test_too_few_large_units_skip_the_case(case, ranks, sizes, reason):
    with pytest.raises(NoVerdict) as raised:
        plan_on(case(f"requires: {{memory: 24GiB}}\nengine: {{data_parallel_size: {ranks}}}"), *sizes)
    assert (status_of(raised.value.failure), str(raised.value)) == ("skipped", reason)


def test_every_eagle3_row_skips_on_small_cards_and_runs_on_one_sold_as_24_gb():
    cases = shipped("speculative_decoding", drafter="eagle3")
    assert cases
    for case in cases:
        assert len(plan_on(case, 22, 22).units) == 2
        with pytest.raises(NoVerdict, match="of memory"):
            plan_on(case, 16, 16)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_row_of_vllms_defaults_leaves_the_memory_share_to_vllm(device):
    (case,) = shipped("engine_features", feature="vllm_defaults", device=device)
    made = plan_on(case, 80)
    assert "gpu_memory_utilization" not in made.engine.arguments
    assert made.engine.memory_share(made.packages) == 0.9
    assert made.engine.memory_share(replace(made.packages, memory_share=0.92)) == 0.92


@pytest.mark.parametrize(("engine", "share"), [("{}", 0.45), ("{gpu_memory_utilization: 0.7}", 0.7)])
def test_the_gate_waits_for_the_share_that_the_engine_gets(case, engine, share):
    made = plan_on(case(f"engine: {engine}"), 80)
    assert made.engine.memory_share(made.packages) == made.engine.arguments["gpu_memory_utilization"] == share


def test_a_case_with_ray_skips_where_ray_is_not_installed(case):
    with pytest.raises(NoVerdict, match="needs the package ray"):
        plan_on(case("engine: {distributed_executor_backend: ray}"), 80)


@pytest.mark.parametrize("of_the_case", [{}, {"RAY_ADDRESS": "127.0.0.1:2"}])
def test_only_the_matrix_names_a_ray_cluster(of_the_case):
    env = engine_environment({"RAY_ADDRESS": "127.0.0.1:1"}, of_the_case)
    assert env.get("RAY_ADDRESS") == of_the_case.get("RAY_ADDRESS")


@pytest.mark.parametrize(
    ("settings", "mode", "variable"),
    [
        ({"axes": {"device": "npu", "workload": "sleep"}}, 0, "0"),
        (
            {"axes": {"device": "npu"}, "engine": {"enable_sleep_mode": True}, "devices": {"npu": {"eager": True}}},
            0,
            "0",
        ),
        (
            {"axes": {"device": "npu", "workload": "sleep"}, "engine": {"additional_config": {"weight_nz_mode": 2}}},
            2,
            "0",
        ),
        ({"axes": {"device": "npu", "workload": "text"}}, None, None),
    ],
)
def test_ascend_leaves_its_weight_layout_only_for_sleep(settings, mode, variable):
    engine = plan(**settings).engine
    assert engine.arguments.get("additional_config", {}).get("weight_nz_mode") == mode
    assert engine.variables.get("VLLM_ASCEND_ENABLE_NZ") == variable


@pytest.mark.parametrize(
    ("feature", "model", "context"),
    [("vllm_defaults", None, 32768), ("vllm_defaults", "acme/short", None), ("float16", None, None)],
)
def test_vacc_spawns_and_keeps_its_default_model_within_the_vendors_context(feature, model, context):
    (case,) = shipped("engine_features", feature=feature, device="vacc")
    engine = plan_on(case, 32, model=model).engine
    assert engine.arguments.get("max_model_len") == context
    assert engine.variables["VLLM_WORKER_MULTIPROC_METHOD"] == "spawn"
