"""Settings as a loaded model shows them, on a model without torch."""

import sys
from types import SimpleNamespace as Fake

import pytest

from harness.child.readback.model import compiled_by, loaded_settings


class OptimizedModule:
    pass


class UnquantizedLinearMethod:
    pass


def tensor(dtype, size=1):
    return Fake(dtype=f"torch.{dtype}", numel=lambda: size)


def worker(weights=(), modules=(), cache_dtype="auto", layers=(), groups=()):
    model = Fake(parameters=lambda: weights, modules=lambda: modules)
    return Fake(
        model_runner=Fake(get_model=lambda: model, kv_cache_config=Fake(kv_cache_groups=groups)),
        vllm_config=Fake(
            cache_config=Fake(cache_dtype=cache_dtype),
            compilation_config=Fake(static_forward_context=dict(enumerate(layers))),
        ),
    )


def test_a_closed_worker_gives_no_guess():
    assert loaded_settings(object()) == {}


@pytest.mark.parametrize(
    ("weights", "dtype"),
    [
        ([tensor("float32", 2), tensor("float32", 2), tensor("float16", 9)], "float16"),
        ([tensor("int32", 99), tensor("bfloat16", 9)], "bfloat16"),
        ([tensor("int8")], None),
    ],
)
def test_the_dtype_is_that_of_most_unquantised_weights(weights, dtype):
    assert loaded_settings(worker(weights)).get("dtype") == dtype


def test_a_runner_may_hold_its_model_as_an_attribute():
    runner = Fake(model=Fake(parameters=lambda: [tensor("float32")]))
    assert loaded_settings(Fake(model_runner=runner)) == {"dtype": "float32"}


@pytest.mark.parametrize(
    ("configured", "cache", "held"),
    [
        ("auto", tensor("float16"), "auto"),
        ("fp8", tensor("uint8"), "fp8"),
        ("fp8", tensor("bfloat16"), "bfloat16"),
        ("fp8", [(tensor("float16"), tensor("float32"))], "float16+float32"),
        ("float16", tensor("uint8"), "quantised"),
        ("fp8", tensor("float32", size=0), None),
    ],
)
def test_the_caches_type_is_that_of_its_tensors(configured, cache, held):
    layers = [Fake(kv_cache_dtype=configured, kv_cache=cache), Fake(kv_cache=tensor("float64"))]
    assert loaded_settings(worker(cache_dtype=configured, layers=layers)).get("kv_cache_dtype") == held


@pytest.mark.parametrize(
    ("methods", "shown"),
    [([UnquantizedLinearMethod(), None], "none"), ([UnquantizedLinearMethod(), object()], None), ([None], None)],
)
def test_only_that_nothing_is_quantised_can_be_told(methods, shown):
    modules = [Fake(quant_method=method) for method in methods]
    assert loaded_settings(worker(modules=modules)).get("quantization") == shown


@pytest.mark.parametrize(
    ("groups", "size"),
    [
        ([Fake(kv_cache_spec=Fake(block_size=16))], 16),
        ([Fake(block_size=32)] * 2, 32),
        ([Fake(block_size=16), Fake(block_size=32)], None),
    ],
)
def test_the_block_size_is_that_of_the_caches_groups(groups, size):
    assert loaded_settings(worker(groups=groups)).get("block_size") == size


def test_parallel_sizes_are_those_of_the_process_groups(monkeypatch):
    state = Fake(get_tp_group=lambda: Fake(world_size=2), get_pp_group=lambda: Fake(world_size=3))
    monkeypatch.setitem(sys.modules, "vllm.distributed.parallel_state", state)
    assert loaded_settings(object()) == {"tensor_parallel_size": 2, "pipeline_parallel_size": 3}


@pytest.mark.parametrize(
    ("configured", "in_actor", "shown"),
    [
        ("ray", True, "ray"),
        ("ray", False, "not in Ray"),
        ("mp", False, "mp"),
        pytest.param("uni", True, "uni", id="the engine itself is the actor"),
        (type("AcmeExecutor", (), {}), True, "ray"),
        (type("AcmeExecutor", (), {}), False, "AcmeExecutor"),
    ],
)
def test_only_a_worker_in_an_actor_vouches_for_ray(monkeypatch, configured, in_actor, shown):
    monkeypatch.setitem(sys.modules, "vllm.ray.lazy_utils", Fake(is_in_ray_actor=lambda: in_actor))
    config = Fake(parallel_config=Fake(distributed_executor_backend=configured))
    assert loaded_settings(Fake(vllm_config=config)) == {"distributed_executor_backend": shown}


@pytest.mark.parametrize(
    ("module", "dynamo_graphs", "compiler"),
    [
        (Fake(do_not_compile=False), 1, "vllm"),
        pytest.param(Fake(aot_compiled_fn=object()), 0, "vllm", id="loaded from the cache"),
        pytest.param(Fake(do_not_compile=False), 0, "nothing", id="Dynamo is off"),
        pytest.param(Fake(do_not_compile=True), 1, "nothing", id="only the sampler was compiled"),
        (Fake(_compiled_call_impl=object()), 1, "torch"),
        (OptimizedModule(), 1, "torch"),
        (OptimizedModule(), 0, "nothing"),
    ],
)
def test_what_compiled_the_model(monkeypatch, module, dynamo_graphs, compiler):
    monkeypatch.setitem(sys.modules, "torch._dynamo.eval_frame", Fake(OptimizedModule=OptimizedModule))
    monkeypatch.setitem(sys.modules, "torch._dynamo.utils", Fake(counters={"stats": {"unique_graphs": dynamo_graphs}}))
    assert compiled_by(worker(modules=[Fake(), module])) == compiler
