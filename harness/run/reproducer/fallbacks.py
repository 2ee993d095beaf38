"""How a script sees that something other than the request ran."""

from __future__ import annotations

from dataclasses import dataclass, field

from harness.child.protocol.engine import DispatchMode
from harness.judging.findings import LOGGED
from harness.results import fallbacks
from harness.results.record import CaseResult
from harness.run.readback import dispatch
from harness.run.reproducer.literals import Code, Literals
from harness.run.reproducer.scene import NoScript, Scene

# The function of `child/script` or `child/readback` that reads each from a worker. Any other is read as configured.
_READERS = {
    "backend": "of_model",
    "drafter_backend": "of_drafter",
    "flash_attn_version": "flash_attn_version",
    "compilation_mode": "compilation",
    "dtype": "loaded_dtype",
    "kv_cache_dtype": "loaded_cache_dtype",
    "block_size": "loaded_block_size",
}
_COUNTED = {"speculation": "vllm:spec_decode_num_draft_tokens", "preemption": "vllm:num_preemptions"}
_UNREADABLE = ("compile_cache", "data_parallel_size", "proposer", "scheduler", "largest_graph", "scheduling_policy")
PROVED_BY_REQUESTS = (*_COUNTED, "enable_prefix_caching")
"""Too few requests would show each of these on a healthy engine too."""


@dataclass
class Shown:
    before: list[str] = field(default_factory=list)
    """The lines before the requests, and after them."""
    after: list[str] = field(default_factory=list)
    logged: list[str] = field(default_factory=list)
    needs_requests: bool = False


def shown(record: CaseResult, scene: Scene, literal: Literals) -> Shown:
    found = Shown()
    for line in fallbacks.unexpected(record):
        name = fallbacks.changed_name(record, line)
        if line.startswith(LOGGED):
            found.logged.append(line.removeprefix(LOGGED))
        elif name and name not in _UNREADABLE:
            found.after += _value(name, record, scene, literal)
        elif not line.startswith(dispatch.LINE):
            raise NoScript(f"only the harness's own read-back shows the fallback {line!r}")
        is_of_graphs = name == "cudagraph_mode" or line.startswith(dispatch.LINE)
        if is_of_graphs and not found.before and (due := _missed_steps(record, scene)):
            found.before.append("ask_workers(engine, watch_steps)")
            found.after.append(literal.filled("check_steps(ask_workers(engine, watched_steps), {})", due))
        found.needs_requests |= bool(found.logged or found.before) or name in PROVED_BY_REQUESTS
    return found


def _value(name: str, record: CaseResult, scene: Scene, literal: Literals) -> list[str]:
    asked = record.requested[name]
    if name in _COUNTED:
        return [literal.filled("expect({}, True, metric(engine, {}) > 0)", name, _COUNTED[name])]
    if record.stage == "config":
        reader = {"compilation_mode": ["configured_compilation"], "kv_cache_dtype": ["configured", "cache_dtype"]}
        function, *args = reader.get(name, ["configured", name])
    elif name == "quantization" and record.effective.get(name) == "none":
        return ["expect('quantised layers', True, 'none' not in ask_workers(engine, loaded_quantization))"]
    else:
        function, *args = [_READERS[name]] if name in _READERS else ["configured", name]
    read = literal.call("ask_workers", Code("engine"), Code(function), *args)
    lines: list[str] = [literal.call("check_value", name, asked, read)]
    if name == "enable_prefix_caching" and asked and record.stage != "config":
        lines.append("expect('hits of the prefix cache', True, metric(engine, 'vllm:prefix_cache_hits') > 0)")
    return lines


def _missed_steps(record: CaseResult, scene: Scene) -> dict[tuple[int, int], DispatchMode]:
    """By their numbers of requests and tokens, with the way in which each should have run."""
    platform, read_back = scene.observation.platform, scene.observation.read_back
    if not (platform and read_back):
        return {}
    unasked = record.requested.get("cudagraph_mode") == "NONE" or scene.plan.settings.engine.get("enforce_eager")
    if unasked:
        steps = (step for worker in read_back.workers for step in worker.activity.steps or ())
        return {(step.requests, step.tokens): "eager" for step in steps if step.dispatch_mode != "eager"}
    return {(step.requests, step.tokens): way for step, way in dispatch.short_steps(read_back, platform)}
