"""The optional features that a worker is seen to use, on a model without torch."""

import sys
from types import SimpleNamespace as Fake

import pytest

from harness.child.readback.features import in_use

Unquantized = type("UnquantizedLinearMethod", (), {})
AsyncScheduler = type("AsyncScheduler", (), {})


def method(name, *bases):
    return Fake(quant_method=type(name, bases, {})())


def worker(*modules, **config):
    return Fake(model_runner=Fake(model=Fake(modules=lambda: modules)), vllm_config=Fake(**config))


def test_a_closed_worker_shows_nothing():
    assert in_use(object()) == []


@pytest.mark.parametrize(
    ("layer", "seen"),
    [
        (method("Fp8LinearMethod"), ["quantization"]),
        (method("AcmeLinearMethod", Unquantized), []),
        (method("Fp8KVCacheMethod"), []),
        (Fake(quant_method=None), []),
        (Fake(use_ep=True), ["enable_expert_parallel"]),
        (Fake(use_ep=False), []),
    ],
)
def test_what_the_layers_show(layer, seen):
    assert in_use(worker(Fake(quant_method=Unquantized()), layer)) == seen


@pytest.mark.parametrize(
    ("offloader", "seen"),
    [
        (Fake(cpu_offload_bytes=0), []),
        (Fake(cpu_offload_bytes=8), ["cpu_offload_gb", "cpu_offload_params", "offload_backend"]),
        (Fake(total_offloaded_bytes=8), ["offload_group_size", "offload_params"]),
    ],
)
def test_offloading_needs_bytes_that_were_moved(monkeypatch, offloader, seen):
    monkeypatch.setitem(sys.modules, "vllm.model_executor.offloader", Fake(get_offloader=lambda: offloader))
    assert in_use(with_weights_on("cuda", "cpu")) == seen


@pytest.mark.parametrize("devices", [("cuda", "cuda"), ("cpu", "cpu")])
def test_offloaded_bytes_prove_nothing_if_all_weights_lie_in_one_place(monkeypatch, devices):
    offloader = Fake(cpu_offload_bytes=8)
    monkeypatch.setitem(sys.modules, "vllm.model_executor.offloader", Fake(get_offloader=lambda: offloader))
    assert in_use(with_weights_on(*devices)) == []


def with_weights_on(*devices):
    made = worker(offload_config=Fake(offload_backend="uva"))
    made.model_runner = Fake(model=Fake(parameters=lambda: [Fake(device=Fake(type=each)) for each in devices]))
    return made


def test_context_parallelism_needs_a_process_group_of_that_size(monkeypatch):
    state = Fake(get_dcp_group=lambda: Fake(world_size=2), get_pcp_group=lambda: Fake(world_size=1))
    monkeypatch.setitem(sys.modules, "vllm.distributed.parallel_state", state)
    sizes = Fake(decode_context_parallel_size=2, prefill_context_parallel_size=2)
    assert in_use(worker(parallel_config=sizes)) == ["decode_context_parallel_size"]


@pytest.mark.parametrize(
    ("scheduler", "seen"),
    [(None, True), (f"{__name__}.AsyncScheduler", True), (type("AcmeScheduler", (), {}), False)],
)
def test_async_scheduling_needs_a_scheduler_that_does_it(scheduler, seen):
    config = Fake(async_scheduling=True, scheduler_cls=scheduler, get_scheduler_cls=lambda: AsyncScheduler)
    assert in_use(worker(scheduler_config=config)) == ["async_scheduling"] * seen
