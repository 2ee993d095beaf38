"""An engine argument is unverified unless it was seen at work, or needs no proof."""

from pathlib import Path

import pytest

from harness.child.protocol.engine import ResolvedConfig
from harness.matrix import loader
from harness.matrix.schema.settings import Settings
from harness.matrix.schema.vllm_names import ENGINE_ARGUMENTS, SERVER_OPTIONS
from harness.run.readback import arguments, findings
from harness.run.readback.exempt_arguments import DEFAULTS, EXEMPT
from tests.unit.builders import IN_TREE, configuration, decode, plan, prefill, read_back, worker

ROOT = Path(__file__).parents[2]
STEPS = [prefill(6), decode(1)]


def read(engine, *workers, exercised=(), proved=None):
    """By default there is one worker, whose configuration has every scalar argument just as it was given."""
    scalars = {name: value for name, value in engine.items() if not isinstance(value, dict | list)}
    reading = read_back(*workers or [worker(steps=STEPS, config={"scalars": scalars})])
    resolved = ResolvedConfig(configuration(), True, None)
    return findings.of_engine(plan(engine=engine), IN_TREE, resolved, reading, proved or {}, exercised)


@pytest.mark.parametrize(
    "engine",
    [
        {"cpu_offload_gb": 2},
        {"enable_expert_parallel": True},
        {"quantization": "fp8"},
        {"block_size": 32},
        {"scheduling_policy": "priority"},
        {"override_generation_config": {"temperature": 0}},
        {"an_argument_of_next_year": True},
        {"ssl_keyfile": "key.pem", "ssl_certfile": "certificate.pem"},
        {"grpc": True, "headless": True, "api_server_count": 4},
    ],
    ids=str,
)
def test_a_value_that_only_stands_in_the_configuration_is_unverified(engine):
    found = read(engine)
    assert (found.unverified, found.fallbacks) == (tuple(engine), ())


def test_a_connector_whose_loads_cannot_be_counted_is_unverified():
    found = read({"kv_transfer_config": {"kv_connector": "ExampleConnector", "kv_role": "kv_both"}})
    assert (found.unverified, found.fallbacks) == (("kv_load", "kv_transfer_config"), ())


@pytest.mark.parametrize(
    "engine",
    [
        {"max_model_len": 512, "gpu_memory_utilization": 0.5, "limit_mm_per_prompt": {"image": 1}},
        {"enable_prefix_caching": True, "scheduling_policy": "fcfs", "generation_config": "vllm"},
        {"enable_expert_parallel": False, "cpu_offload_gb": 0, "kv_transfer_config": None, "moe_backend": "auto"},
        {"disable_custom_all_reduce": True, "enforce_eager": True, "additional_config": {"fusion": {"enabled": False}}},
        {"uvicorn_log_level": "debug", "enable_log_requests": True, "served_model_name": "ours", "port": 9000},
        {"compilation_config": {"mode": "NONE", "cudagraph_capture_sizes": [1, 2]}, "trust_remote_code": True},
    ],
    ids=["limits", "defaults", "off", "switches off", "server", "modes and files"],
)
def test_what_claims_no_feature_needs_no_proof(engine):
    assert read(engine).unverified == ()


def test_each_key_of_a_mixed_mapping_needs_its_own_proof():
    engine = {"compilation_config": {"mode": "NONE", "custom_ops": ["all"]}, "additional_config": {"a": 1, "b": 2}}
    found = read(engine, exercised=["additional_config.a"])
    assert found.unverified == ("compilation_config.custom_ops", "additional_config.b")
    assert read(engine, exercised=["additional_config", "compilation_config"]).unverified == ()


def test_every_worker_must_have_seen_it():
    engine = {"enable_expert_parallel": True, "block_size": 32}
    seeing = worker(steps=STEPS, features_in_use=["enable_expert_parallel"], loaded={"block_size": 32})
    assert read(engine, seeing, seeing).unverified == ()
    assert read(engine, seeing, worker(steps=STEPS)).unverified == tuple(engine)


def test_a_workload_proves_what_it_exercises_or_sees():
    assert read({"enable_a": True, "enable_b": True}, exercised=["enable_a"]).unverified == ("enable_b",)
    assert read({"enable_b": True}, proved={"enable_b": True}).unverified == ()


def test_a_changed_argument_is_a_fallback_and_not_unverified_too():
    found = read({"enable_dbo": True}, worker(steps=STEPS, config={"scalars": {"enable_dbo": False}}))
    assert (found.fallbacks, found.unverified) == (("enable_dbo: True -> False",), ())


@pytest.mark.parametrize(("built", "unverified"), [("acme.Worker", ()), ("other.Worker", ("worker_cls",))])
def test_a_class_is_proven_if_the_platform_kept_it(built, unverified):
    reporting = worker(steps=STEPS, config={"scalars": {"worker_cls": built}})
    assert read({"worker_cls": "acme.Worker"}, reporting).unverified == unverified


@pytest.mark.parametrize(
    ("settings", "unproven"),
    [
        ({"checks": "own.py:fuses", "prove": {"arguments": "additional_config.fuse"}}, []),
        ({"checks": "own.py:something_else"}, ["additional_config.fuse"]),
        ({"prove": {"arguments": "additional_config.fuse"}}, ["additional_config.fuse"]),
    ],
)
def test_a_check_proves_the_arguments_that_the_case_says_it_does(settings, unproven):
    case = Settings(engine={"additional_config": {"fuse": True}}, **settings)
    assert arguments.unproven(case, read_back(worker()), {}, ()) == unproven


def test_the_lists_hold_only_names_that_vllm_has():
    assert {name.partition(".")[0] for name in (*EXEMPT, *DEFAULTS)} - ENGINE_ARGUMENTS - SERVER_OPTIONS == set()


def test_the_shipped_matrices_set_only_arguments_that_the_workers_can_show():
    shown = ["dtype", "kv_cache_dtype", "tensor_parallel_size", "data_parallel_size", "enable_expert_parallel"]
    reading = read_back(worker(features_in_use=[*shown, "pipeline_parallel_size"]))
    by_workloads = ("kv_transfer_config", "kv_offloading_size")
    settings = [case.settings() for path in ROOT.glob("matrices/*.yaml") for case in loader.load(path).cases]
    engines = [each for each in settings if each.stage == "generate"]
    assert len(engines) > 100
    assert {name for each in engines for name in arguments.unproven(each, reading, {}, by_workloads)} == set()
