"""Faults that only graphs have, planted in real vLLM on the simulated accelerator, for the harness's own tests.

With this folder on `PYTHONPATH`, vLLM loads it as a general plugin. A case chooses its fault with
`additional_config: {fault: NAME}`, or every case does with the variable `PLANTED_FAULT`.
The variable `PLANTED_FAULTS_OFF` takes every fault away.
Each is in the engine whatever its graph mode, and does no harm without graphs.
"""

import copy
import functools
import os
from types import SimpleNamespace

state = SimpleNamespace(fault=None, replaying=False, sizes=[])


def wrap(owner, name):
    def decorate(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))

    return decorate


def register():
    from vllm.v1.core.kv_cache_manager import KVCacheManager

    from simchip import driver
    from simchip.attention import Attention, Builder
    from simchip.graph import Graph
    from simchip.lora import Punica
    from simchip.memory import Pool
    from simchip.worker import SimchipWorker

    @wrap(KVCacheManager, "allocate_slots")
    def allocate_slots(
        original, manager, request, *args, **kwargs
    ):  # No fault of graphs: it tries the watch on progress.
        never_fits = state.fault == "long_request_never_fits" and request.num_prompt_tokens > 900
        return None if never_fits else original(manager, request, *args, **kwargs)

    @wrap(SimchipWorker, "init_device")
    def init_device(original, worker):
        state.fault = worker.vllm_config.additional_config.get("fault", os.environ.get("PLANTED_FAULT"))
        if os.environ.get("PLANTED_FAULTS_OFF"):
            state.fault = None
        original(worker)
        if state.fault == "leak":  # Not a fault of graphs: it tries the driver's accounts.
            driver.allocate(worker.unit, 1536 * 2**20 - worker.budget, "planted", exported=True)

    @wrap(SimchipWorker, "compile_or_warm_up_model")
    def warm_up(original, worker):
        if state.fault == "ignores_dtype":  # No fault of graphs: it tries the judge.
            round_to_bfloat16(worker.get_model())
        times = original(worker)
        if state.fault == "reallocated_buffer":
            move_a_weight(worker.get_model())
        if state.fault == "eager_drafter":
            for name in ("prefill_cudagraph_manager", "decode_cudagraph_manager"):
                getattr(worker.model_runner.speculator, name)._graphs_captured = False
        return times

    @wrap(SimchipWorker, "execute_model")
    def execute_model(original, worker, step, *args, **kwargs):
        state.sizes = list(step.num_scheduled_tokens.values())
        allow_graphs(worker.model_runner, not runs_eagerly())
        return original(worker, step, *args, **kwargs)

    @wrap(Pool, "release")
    def release(original, pool):  # These two are faults of sleep.
        if not (state.fault == "cache_stays" and pool.tag == "kv_cache"):
            original(pool)

    @wrap(Pool, "restore")
    def restore(original, pool):
        if state.fault == "a_weight_is_lost" and pool.on_host:
            pool.on_host[-1].zero_()
        original(pool)

    @wrap(Punica, "token_slots")
    def token_slots(original, punica, *args, **kwargs):
        slots = original(punica, *args, **kwargs)
        return baked(slots) if state.fault == "baked_adapters" else slots

    @wrap(Graph, "replay")
    def replay(original, graph):
        if state.fault == "illegal_access" and state.sizes == [72]:
            raise RuntimeError("planted: an illegal memory access was encountered")
        state.replaying = True
        try:
            original(graph)
        finally:
            state.replaying = False

    @wrap(Builder, "build")
    def build(original, *args, **kwargs):
        metadata = original(*args, **kwargs)
        if state.fault == "baked_length":  # A copy of the lengths, where a graph needs the buffer.
            metadata = copy.copy(metadata)
            metadata.seq_lens = metadata.seq_lens.clone()
        return metadata

    @wrap(Attention, "do_kv_cache_update")
    def update_cache(original, attention, layer, key, value, cache, slots):
        original(attention, layer, key, value, cache, slots)
        real = int((slots >= 0).sum())
        if state.fault == "padding_writes_cache" and 8 < real < len(slots) and max(state.sizes) == 1:
            original(attention, layer, key[real:][:1], value[real:][:1], cache, slots[:1])

    @wrap(Attention, "forward")
    def forward(original, attention, layer, query, key, value, cache, metadata, output, *args, **kwargs):
        original(attention, layer, query, key, value, cache, metadata, output, *args, **kwargs)
        real = sum(state.sizes)
        if state.fault == "padding_leaks" and 0 < real < len(query):
            output[real - 1] += query[real:].mean(dim=0)
        if state.fault == "padded_decode_leaks" and max(state.sizes, default=0) == 1 and real < len(query):
            output[real - 1] += query[real:].mean(dim=0)
        return output

    @wrap(Attention, "attend")
    def attend(original, attention, query, cache, blocks, length):
        fault, alone = state.replaying and state.fault, len(state.sizes) == 1
        if fault == "baked_tile" and alone and len(query) == length > 32:
            length -= 1  # The kernel was launched for one tile, and loses a token beyond it.
        if fault == "baked_no_context" and alone and 8 < len(query) < length:
            blocks, length = blocks[(length - 1) // cache.shape[2] :], len(query)
        if fault == "baked_split" and len(state.sizes) == 2 and len(query) == 1 < max(state.sizes):
            return query * 0  # The batch was split into decodes and prefills at capture, when it had no decode.
        return original(attention, query, cache, blocks, length).nan_to_num()


def baked(tensor):
    """A copy that the graph cannot follow: a replay gets the values of the capture."""
    return tensor.new_tensor(tensor.tolist())


def round_to_bfloat16(model):
    """Every layer's output keeps only what a platform that computes in bfloat16 would."""

    def rounded(module, inputs, output):
        return tuple(map(round_one, output)) if isinstance(output, tuple) else round_one(output)

    def round_one(value):
        return None if value is None else value.bfloat16().float()

    for module in model.modules():
        if not list(module.children()):
            module.register_forward_hook(rounded)


def move_a_weight(model):
    """It is allocated anew after the capture, and its old memory goes to something else."""
    norm = next(module for name, module in model.named_modules() if name.endswith("post_attention_layernorm"))
    old = norm.weight
    norm.weight = copy.deepcopy(old)
    old.data.fill_(0.5)


def runs_eagerly():
    if not state.sizes:
        return False
    if state.fault == "eager_padded_decode":
        return max(state.sizes) == 1 and len(state.sizes) in (3, 5, 6, 7)
    return state.fault == "eager_mixed" and len(state.sizes) == 2 and min(state.sizes) == 1 < max(state.sizes)


def allow_graphs(runner, allowed):
    """Each runner's dispatcher goes eager, without a word, if it believes that nothing was captured."""
    if state.fault not in ("eager_padded_decode", "eager_mixed"):
        return
    if hasattr(runner, "cudagraph_manager"):
        runner.cudagraph_manager._graphs_captured = allowed
    else:
        runner.cudagraph_dispatcher.keys_initialized = allowed
