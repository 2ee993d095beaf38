"""Writes the lines with which a script shows a fallback: that vLLM ran something other than what was asked.

A case is one test of a matrix, and its script reproduces the failure without the harness. Each fallback is one line in
the case's result. A step is one forward pass, and it is dispatched eagerly or to a CUDA graph. `literal` turns values
and calls into source.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from harness.child.protocol.readback import DispatchMode
from harness.child.readback import backends, model
from harness.child.readback.metrics import EXTERNAL_HITS
from harness.results import fallbacks
from harness.results.fallbacks import LOGGED
from harness.results.record import CaseResult
from harness.run.readback import dispatch
from harness.run.readback.comparison import KV_LOAD
from harness.run.reproducer.details import AttemptDetails, NoScript
from harness.run.reproducer.literals import Code, Literals
from harness.script import workers

# The function that reads each value from a worker. Any other value is read from the worker's configuration.
_READERS: dict[str, Callable[..., Any]] = {
    "backend": backends.of_model,
    "drafter_backend": backends.of_drafter,
    "flash_attn_version": backends.flash_attn_version,
    "compilation_mode": workers.real_compilation,
    "dtype": model.loaded_dtype,
    "kv_cache_dtype": model.loaded_cache_dtype,
    "block_size": model.loaded_block_size,
}
# A platform can ignore these and leave them in the configuration, so they are read from the running worker.
_LOADED = ("tensor_parallel_size", "pipeline_parallel_size", "distributed_executor_backend")
# The reading functions and their arguments for a `stage: config` case, which builds no engine.
_CONFIGURATION_READERS = {
    "compilation_mode": (workers.configured_compilation,),
    "kv_cache_dtype": (workers.configured, "cache_dtype"),
}
# A feature was really used if its Prometheus counter is above 0.
_METRICS = {
    "speculation": "vllm:spec_decode_num_draft_tokens",
    "preemption": "vllm:num_preemptions",
    KV_LOAD: EXTERNAL_HITS,
}
# A script cannot read these values from vLLM.
_UNREADABLE = ("compile_cache", "data_parallel_size", "proposer", "scheduler", "largest_graph", "scheduling_policy")
PROVED_BY_REQUESTS = (*_METRICS, "enable_prefix_caching")
"""With too few requests, a healthy engine would show each of these as a fallback too."""


@dataclass
class FallbackCheck:
    before: list[str] = field(default_factory=list)
    """The lines that run before the requests."""
    after: list[str] = field(default_factory=list)
    """The lines that run after the requests."""
    log_lines: list[str] = field(default_factory=list)
    """The lines of the engine's log that show a fallback."""
    needs_requests: bool = False


def fallback_check(record: CaseResult, details: AttemptDetails, literal: Literals) -> FallbackCheck:
    """Raises `NoScript` for a fallback that a script cannot see."""
    check = FallbackCheck()
    for line in fallbacks.to_reproduce(record):
        name = fallbacks.changed_name(record, line)
        if line.startswith(LOGGED):
            check.log_lines.append(line.removeprefix(LOGGED))
        elif name and name not in _UNREADABLE:
            check.after += _value_check(name, record, literal)
        elif not line.startswith(dispatch.LINE):
            raise NoScript(f"only the harness's own read-back shows the fallback {line!r}")
        is_about_graphs = name == "cudagraph_mode" or line.startswith(dispatch.LINE)
        if is_about_graphs and not check.before and (expected := _expected_dispatch(record, details)):
            check.before.append(_call_workers(literal, workers.watch_steps))
            steps = _call_workers(literal, workers.watched_steps)
            check.after.append(literal.call(workers.expect_dispatch, steps, expected))
        check.needs_requests |= bool(check.log_lines or check.before) or name in PROVED_BY_REQUESTS
    return check


def _value_check(name: str, record: CaseResult, literal: Literals) -> list[str]:
    def counted(metric: str) -> str:
        return literal.call(workers.expect_counted, Code("driver.metrics()"), metric)

    requested = record.requested[name]
    if name in _METRICS:
        return [counted(_METRICS[name])]
    reader: tuple[Any, ...] = (workers.configured, name)
    if record.stage == "config":
        reader = _CONFIGURATION_READERS.get(name, reader)
    elif name == "quantization" and record.effective.get(name) == "none":
        return [literal.call(workers.expect_quantised, _call_workers(literal, model.loaded_quantization))]
    elif name in _READERS:
        reader = (_READERS[name],)
    elif name in _LOADED:
        reader = (workers.loaded, name)
    lines: list[str] = [literal.call(workers.expect_value, name, requested, _call_workers(literal, *reader))]
    if name == "enable_prefix_caching" and requested and record.stage != "config":
        lines.append(counted("vllm:prefix_cache_hits"))
    return lines


def _call_workers(literal: Literals, *function_and_arguments: Any) -> Code:
    return literal.call("driver.call_workers", *function_and_arguments)


def _expected_dispatch(record: CaseResult, details: AttemptDetails) -> dict[tuple[int, int], DispatchMode]:
    """For each step that was dispatched wrongly, by its numbers of requests and tokens: how it should have been."""
    platform, read_back = details.observation.platform, details.observation.read_back
    if not (platform and read_back):
        return {}
    if record.requested.get("cudagraph_mode") == "NONE" or details.plan.settings.engine.get("enforce_eager"):
        steps = (step for worker in read_back.workers for step in worker.activity.steps or ())
        return {(step.requests, step.tokens): "eager" for step in steps if step.dispatch_mode != "eager"}
    return {(step.requests, step.tokens): mode for step, mode in dispatch.short_steps(read_back, platform)}
