"""Faults planted in real vLLM, for the harness's own tests.

With this folder on `PYTHONPATH`, vLLM loads it as a general plugin. A case chooses its fault with
`additional_config: {fault: NAME}`, or every case does with the variable `PLANTED_FAULT`. With `PLANTED_IF`, such as
`{"cache_config.block_size": 32}`, the fault is there only in an engine that has all of those values.
The variable `PLANTED_FAULTS_OFF` takes every fault away, whatever the case says.
"""

import ctypes
import functools
import importlib
import json
import logging
import operator
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

state = SimpleNamespace(options={}, runner=None, step=None, steps=0, reached_end=False)


def active(name):
    if os.environ.get("PLANTED_FAULTS_OFF") or state.options.get("fault", os.environ.get("PLANTED_FAULT")) != name:
        return False
    needed = json.loads(os.environ.get("PLANTED_IF", "{}"))
    return all(str(operator.attrgetter(key)(state.runner.vllm_config)) == str(needed[key]) for key in needed)


def wrap(owner, name):
    def decorate(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))

    return decorate


def register():
    from vllm.model_executor.models.llama import LlamaForCausalLM
    from vllm.v1.engine.core_client import InprocClient
    from vllm.v1.worker.cpu_model_runner import CPUModelRunner

    importlib.import_module("planted_feature_faults").register(CPUModelRunner)
    importlib.import_module("planted_traffic_faults").register(CPUModelRunner)
    if os.environ.get("STAND_IN_CPU_SPECULATION"):
        import stand_in_speculation

        stand_in_speculation.enable(CPUModelRunner)
    if os.environ.get("ROUND_THE_CACHE_TO_NEAREST"):  # This is no fault. It mends one of vLLM's own.
        import torch
        from vllm import _custom_ops

        @wrap(_custom_ops, "cpu_attn_reshape_and_cache")
        def write_to_the_cache(original, key, value, *args, **kwargs):
            key, value = (each.to(torch.float8_e4m3fn).to(each.dtype) for each in (key, value))
            return original(key, value, *args, **kwargs)

    @wrap(CPUModelRunner, "load_model")
    def load_model(original, runner, *args, **kwargs):
        state.runner, state.options = runner, runner.vllm_config.additional_config
        while_building()
        return original(runner, *args, **kwargs)

    @wrap(CPUModelRunner, "initialize_kv_cache")
    def initialize_kv_cache(original, runner, *args, **kwargs):
        original(runner, *args, **kwargs)
        if active("closed_runner"):  # A vendor's runner need not keep its backends where vLLM's does.
            runner.__class__ = type("VendorRunner", (CPUModelRunner,), {"__module__": __name__})
            runner.attn_groups = [tuple(groups) for groups in runner.attn_groups]

    @wrap(CPUModelRunner, "execute_model")
    def execute_model(original, runner, step, *args, **kwargs):
        if step.total_num_scheduled_tokens:
            state.step, state.steps = step, state.steps + 1
            while_generating()
        return original(runner, step, *args, **kwargs)

    @wrap(InprocClient, "get_output")
    def get_output(original, client):
        start = time.perf_counter()
        result = original(client)
        if active("slow_decode") and not state.step.scheduled_new_reqs:
            time.sleep((time.perf_counter() - start) / 2)
        return result

    @wrap(LlamaForCausalLM, "forward")
    def forward(original, model, input_ids=None, positions=None, *args, **kwargs):
        if state.step is not None and any(map(active, INPUT_FAULTS)):
            input_ids, positions = input_ids.clone(), positions.clone()
            next(fault for name, fault in INPUT_FAULTS.items() if active(name))(input_ids, positions)
        return original(model, input_ids, positions, *args, **kwargs)

    @wrap(LlamaForCausalLM, "compute_logits")
    def compute_logits(original, *args, **kwargs):
        logits = original(*args, **kwargs)
        if active("flat_probabilities"):  # Every greedy token stays as it was.
            return logits * 0.75
        if active("wrong_without_logprobs") and state.step and state.runner.input_batch.max_num_logprobs is None:
            return logits.roll(1, -1)
        if active("nan") and state.steps == state.options.get("step", 20):
            return logits * float("nan")
        return logits


def first_call(ids, positions):
    """A buffer that was never filled."""
    if state.steps == 1:
        ids[-2:] = 0


def lone_prefill(ids, positions):
    """A prompt of one token goes through the decode path, which has another token in its buffer."""
    if len(ids) == 1 and positions[0] == 0:
        ids[0] = 1000


def padded_batch(ids, positions):
    """Rows above the largest graph get the first row's input."""
    if len(state.step.num_scheduled_tokens) == len(ids) > 8:
        ids[8:] = ids[0]


def padded_batch_in_float16(ids, positions):
    if str(state.runner.dtype) == "torch.float16":
        padded_batch(ids, positions)


def mixed_step(ids, positions):
    """Beside a later chunk of a prefill, the decodes get that prefill's last token."""
    if 1 < len(state.step.num_scheduled_tokens) < len(ids) and positions.max() > 400:
        ids[positions < 200] = ids[positions.argmax()].item()


def prefix_cache(ids, positions):
    """A request that hits the cache forgets how much it skipped."""
    if any(request.num_computed_tokens for request in state.step.scheduled_new_reqs):
        positions -= positions[0].item()


def full_context(ids, positions):
    """The last position of the context wraps around."""
    positions[positions >= state.runner.max_model_len - 2] = 0


def last_call(ids, positions):
    """A request that filled the context has overwritten a weight."""
    if positions.max() >= state.runner.max_model_len - 2:
        state.reached_end = True
    elif state.reached_end:
        state.reached_end = False
        state.runner.model.model.layers[25].post_attention_layernorm.weight.data.mul_(4)


INPUT_FAULTS = {
    fault.__name__: fault
    for fault in (first_call, lone_prefill, padded_batch, mixed_step, prefix_cache, full_context, last_call)
} | {"padded_batch_in_float16": padded_batch_in_float16}


def while_building():
    import torch

    if active("ignored_window"):
        config = state.runner.vllm_config
        config.cache_config.sliding_window = config.model_config.hf_config.sliding_window = None
    if active("refusal"):
        raise ValueError("planted refusal")
    if active("build_error"):
        raise RuntimeError("planted error")
    if active("raises"):
        raise RuntimeError(state.options["text"])
    if active("aborts"):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.write(2, state.options["text"].encode() + b"\n")
        os.abort()
    if active("slip"):
        _, _ = range(5)
    if active("allocation"):
        torch.empty(2**60, dtype=torch.uint8)


def while_generating():
    if state.steps == 1:
        if active("claims_graphs"):
            from vllm.config import CUDAGraphMode

            state.runner.compilation_config.cudagraph_mode = CUDAGraphMode.FULL
        if active("leak"):
            path = Path(state.options["file"])
            units = json.loads(path.read_text())
            units[int(os.environ["ACME_VISIBLE_DEVICES"])]["used_bytes"] += 2**30
            path.write_text(json.dumps(units))
        if active("warning"):
            logging.getLogger("vllm.planted").warning("planted warning: running in eager mode")
        if active("stubborn") or active("hang"):
            leave_processes()
    if active("crash_in_a_batch") and len(state.step.num_scheduled_tokens) >= 3:
        raise RuntimeError(f"planted: the kernel has no tile for {len(state.step.num_scheduled_tokens)} rows")
    if state.steps != 3:
        return
    if active("signal"):
        ctypes.string_at(0)
    if active("exit"):
        os._exit(0)
    if active("exception"):
        raise ValueError("planted exception")
    if active("stubborn"):
        for _ in range(50_000):
            print("flood", os.environ.get("PLANTED_TOKEN", ""), "x" * 1000)
    if active("hang"):
        planted_hang()


def planted_hang():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(3600)


def leave_processes():
    """An orphan in a session of its own that ignores SIGTERM. Its id, and ours, go to the case's file."""
    script = "import os, signal, time\nsignal.signal(15, signal.SIG_IGN)\npid = os.fork()\n"
    script += "print(pid, flush=True) if pid else (os.close(1), time.sleep(3600))"
    orphan = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, start_new_session=True).stdout
    if "file" in state.options:
        Path(state.options["file"]).write_text(f"{os.getpid()} {int(orphan)}")
