"""The values that really ran, from what each worker reports."""

import pytest

from harness.run.readback import effective
from tests.unit.builders import IN_TREE, VENDOR, configuration, read_back, worker


def ran(*workers, platform=IN_TREE, **more):
    return effective.of_engine(read_back(*workers, **more), platform)


@pytest.mark.parametrize(
    ("configured", "compiled_by", "platform", "mode"),
    [
        (3, "vllm", IN_TREE, "VLLM_COMPILE"),
        (3, "nothing", IN_TREE, "NONE"),
        (3, "nothing", VENDOR, None),
        (3, None, IN_TREE, None),
        (1, "torch", VENDOR, "STOCK_TORCH_COMPILE"),
        (2, "vllm", IN_TREE, "DYNAMO_TRACE_ONCE"),
        (0, "nothing", VENDOR, "NONE"),
        (0, "vllm", IN_TREE, "VLLM_COMPILE"),
        (0, "torch", VENDOR, "STOCK_TORCH_COMPILE"),
        (None, "vllm", IN_TREE, None),
        (7, "vllm", IN_TREE, None),
    ],
)
def test_the_compile_mode_rests_on_the_loaded_model(configured, compiled_by, platform, mode):
    reporting = worker(config={"compilation_mode": configured}, compiled_by=compiled_by)
    assert ran(reporting, platform=platform)["compilation_mode"] == mode


@pytest.mark.parametrize(
    ("each", "backend"),
    [
        ([["FLASH_ATTN", "MAMBA2_ATTN"]], "FLASH_ATTN"),
        ([["FLASH_ATTN", "TRITON_ATTN"]], "FLASH_ATTN+TRITON_ATTN"),
        ([["FLASH_ATTN"], None], None),
        ([["MAMBA2_ATTN"]], "MAMBA2_ATTN"),
        ([["TRITON_ATTN"], ["FLASH_ATTN"], ["TRITON_ATTN"]], "FLASH_ATTN+TRITON_ATTN"),
        ([], None),
    ],
)
def test_the_backend_is_that_of_every_attending_layer_of_every_worker(each, backend):
    assert ran(*(worker(backends=backends) for backends in each)).get("backend") == backend


def test_a_configuration_cannot_know_the_backend():
    resolved = configuration("FULL", compilation_mode=3, scalars={"backend": "FLASH_ATTN", "seed": 1})
    values = {"seed": 1, "backend": None, "cudagraph_mode": "FULL", "compilation_mode": "VLLM_COMPILE"}
    assert effective.of_configuration(resolved) == values


def test_what_was_loaded_wins_over_what_was_configured():
    scalars = {"block_size": 16, "seed": 1, "dtype": "float16", "kv_cache_dtype": "fp8"}
    values = ran(worker(config={"scalars": scalars}, loaded={"block_size": 128}))
    assert [values[name] for name in scalars] == [128, 1, None, None]


def test_a_worker_without_a_configuration_still_names_its_parts():
    parts = {"drafter_backends": ["A", "B"], "proposer": "Eagle", "flash_attn_version": 3}
    values = ran(worker(configuration=None, compiled_by="vllm", **parts))
    known = {name: value for name, value in values.items() if value is not None}
    assert known == {"backend": "FLASH_ATTN", "drafter_backend": "A+B", "proposer": "Eagle", "flash_attn_version": 3}
    assert ran(worker())["drafter_backend"] is None


def test_workers_must_agree():
    values = ran(worker(loaded={"block_size": 32, "dtype": "float16"}), worker(loaded={"block_size": 16}))
    assert (values["block_size"], values["dtype"]) == ("16+32", None)


@pytest.mark.parametrize(
    ("workers", "sizes", "ranks"),
    [
        (1, {"tensor": 1, "pipeline": 1, "data": 2}, 1),
        (2, {"tensor": 1, "pipeline": 1, "data": 1}, 2),
        (12, {"tensor": 2, "pipeline": 3}, 2),
        (4, {"tensor": 1, "pipeline": 1, "prefill_context": 2}, 2),
        (2, {"tensor": 1}, None),
        (2, {"pipeline": 1}, None),
    ],
)
def test_data_parallel_ranks_are_counted(workers, sizes, ranks):
    scalars = {f"{name}_parallel_size": size for name, size in sizes.items()}
    counted = ran(*[worker(config={"scalars": scalars})] * workers).get("data_parallel_size")
    assert repr(counted) == repr(ranks)  # A result shows 2, and not 2.0.


@pytest.mark.parametrize(
    ("configured", "final", "drafts", "speculation"),
    [
        (True, True, 1, True),
        (True, True, 0, False),
        (True, True, None, None),
        (True, False, 0, True),
        (False, True, None, False),
    ],
)
def test_speculation_needs_drafts(configured, final, drafts, speculation):
    reporting = worker(config={"scalars": {"speculation": configured}})
    assert ran(reporting, final=final, draft_tokens=drafts)["speculation"] is speculation


@pytest.mark.parametrize(
    ("counters", "cache"),
    [
        ({"num_aot_artifacts_loaded": 1}, "warm"),
        ({"num_aot_artifacts_loaded": 0, "num_compiled_artifacts_loaded": 2}, "warm"),
        ({"fx_graph_cache_hits": 1}, "warm"),
        ({"fx_graph_cache_hits": 0, "num_aot_compiles": 1}, "cold"),
        ({"num_aot_compiles": 1}, None),
        (None, None),
    ],
)
def test_the_compile_cache_is_warm_only_if_something_was_loaded(counters, cache):
    assert ran(worker(counters=counters)).get("compile_cache") == cache
