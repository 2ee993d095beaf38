"""What a case asked for, beside what the workers say really ran."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any

from harness.child import workload
from harness.matrix.vocabulary import AUTO, COMPILATION_MODES, MODE_AXES
from harness.results.record import CaseResult
from harness.run.plan import Plan

Reading = dict[str, Any]

_DTYPES: dict[object, object] = {"half": "float16", "float": "float32"}
_ALWAYS_SHOWN = ("dtype", "block_size", "enable_prefix_caching", "enable_chunked_prefill", "scheduler")
_ALWAYS_CHECKED = ("dtype", "kv_cache_dtype", "tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size")
# Rewritten on the way to the workers, or not theirs to know.
_NEVER_CHECKED = re.compile(r"tokenizer$|.*revision|hf_token|disable_log_stats|worker_\w*cls|data_parallel_(?!size$)")
_RECURRENT_BACKENDS = re.compile(r"MAMBA|GDN|LINEAR|SHORT_CONV")


def requested(plan: Plan) -> dict[str, Any]:
    """What must be read back. Other engine arguments are compared only where the workers report them."""
    asked: dict[str, Any] = dict(plan.modes)
    if asked["backend"] == AUTO and plan.settings.env.get("VLLM_ATTENTION_BACKEND"):
        asked["backend"] = plan.settings.env["VLLM_ATTENTION_BACKEND"]
    asked |= {k: v for k, v in _arguments(plan).items() if k in plan.case.axes or k in _ALWAYS_CHECKED}
    attention, drafter = plan.engine.get("attention_config"), plan.engine.get("speculative_config")
    if isinstance(attention, dict) and attention.get("flash_attn_version"):
        asked["flash_attn_version"] = attention["flash_attn_version"]
    if isinstance(drafter, dict):
        asked["speculation"] = True
    if plan.settings.compile_cache == "warm":
        asked["compile_cache"] = "warm"
    if plan.settings.prove.preemption:
        asked["preemption"] = True
    return asked | plan.settings.prove.effective


def _arguments(plan: Plan) -> dict[str, Any]:
    return {
        name: _DTYPES.get(value, value) if name == "dtype" else value
        for name, value in plan.settings.engine.items()
        if isinstance(value, (int, float, str))
        and value not in (AUTO, -1)
        and name not in ("compilation_config", "attention_backend")
        and not _NEVER_CHECKED.match(name)
    }


def from_config(config: Reading) -> Reading:
    """What a resolved configuration says. It cannot know the backend, which the worker chooses."""
    mode = dict(enumerate(COMPILATION_MODES)).get(config["compilation_mode"])
    return config | {"backend": None, "compilation_mode": mode, "speculation": config.get("speculation") != "none"}


def from_engine(result: Reading) -> tuple[Reading, Reading]:
    """The values that really ran, and the evidence for them."""
    workers: list[Reading] = result["workers"]
    readings = [_from_worker(worker) for worker in workers]
    names = dict.fromkeys(name for reading in readings for name in reading)
    values = {name: _agreed(reading.get(name) for reading in readings) for name in names}
    evidence = _evidence(result)
    if values.get("tensor_parallel_size"):
        values["data_parallel_size"] = len(workers) // (
            values["tensor_parallel_size"] * values["pipeline_parallel_size"]
        )
    if evidence["cached_tokens"] == 0:
        values["enable_prefix_caching"] = False
    if result["settings"]["num_speculative_tokens"]:
        values["speculation"] = _happened(evidence["draft_tokens"])
    if workload.PREEMPTED not in result["not_run"]:
        values["preemption"] = _happened(evidence["preemptions"])
    if evidence["compile_cache_loads"] is not None:
        values["compile_cache"] = "warm" if evidence["compile_cache_loads"] else "cold"
    return values, evidence


def _happened(count: float | None) -> bool | None:
    return None if count is None else count > 0


def _agreed(values: Iterable[Any]) -> Any:
    """Workers that disagree match no request. One that cannot tell leaves the value unknown."""
    distinct = list(dict.fromkeys(values))
    if None in distinct:
        return None
    return distinct[0] if len(distinct) == 1 else "+".join(sorted(map(str, distinct)))


def _from_worker(worker: Reading) -> Reading:
    values = from_config(worker["config"]) if worker["config"] else {}
    attending = [name for name in worker["backends"] or () if not _RECURRENT_BACKENDS.search(name)]
    values["backend"] = "+".join(attending or worker["backends"] or ()) or None
    values["drafter_backend"] = "+".join(worker["drafter_backends"] or ()) or None
    values["proposer"] = worker["proposer"]
    values["flash_attn_version"] = worker["flash_attn_version"]
    values["cudagraph_mode"] = _graph_mode(worker)
    if values.get("compilation_mode") not in (None, "NONE") and not worker["compiled"]:
        # A vendor's runner may compile in a way of its own, which we would not see.
        seen = worker["compiled"] is False and (worker["platform"] or {}).get("in_tree")
        values["compilation_mode"] = "NONE" if seen else None
    return values


def _graph_mode(worker: Reading) -> str | None:
    """The configured mode, narrowed to the kinds of graph that were replayed."""
    config = worker["config"] or {}
    mode: str | None = config.get("cudagraph_mode")
    if mode in (None, "NONE"):
        return mode
    replays = worker["replays"]
    if replays is None:
        captured = (worker["counters"] or {}).get("num_cudagraph_captured")
        # vLLM's own platforms keep this counter. A vendor's zero may only mean that it does not.
        return "NONE" if captured == 0 and (worker["platform"] or {}).get("in_tree") else None
    if not replays["full"]:
        return "PIECEWISE" if replays["piecewise"] else "NONE"
    if mode == "FULL_AND_PIECEWISE" and not replays["piecewise"] and config["largest_graph"] >= workload.SHORT:
        return "FULL_DECODE_ONLY"
    return mode


def _evidence(result: Reading) -> Reading:
    workers: list[Reading] = result["workers"]

    def counts(section: str, *names: str) -> list[int]:
        kept = [worker[section] for worker in workers if worker[section]]
        return [sum(counters.get(name, 0) for name in names) for counters in kept if set(names) & set(counters)]

    def total(section: str, *names: str) -> int | None:
        found = counts(section, *names)
        return sum(found) if found else None

    in_tree = all((worker["platform"] or {}).get("in_tree") for worker in workers)
    captured = total("counters", "num_cudagraph_captured")
    hits = [out["cached"] for call in result["calls"] if call["step"] == workload.CACHED for out in call["outputs"]]
    metrics = {name: result["metrics"].get(name) for name in ("draft_tokens", "accepted_tokens", "preemptions")}
    drafts = metrics["draft_tokens"]
    repeated: Reading = next(
        (call.get("metrics", {}) for call in result["calls"] if call["step"] == workload.REPEATED), {}
    )
    metrics |= {f"repeat_{name}": repeated.get(name) for name in ("draft_tokens", "accepted_tokens")}
    return {
        "engine_process": "in-process" if result["in_process"] else "multi-process",
        "workers": len(workers),
        "busy_workers": len(counts("steps", "steps")),
        "steps": max(counts("steps", "steps"), default=None),
        "mixed_steps": total("steps", "mixed_steps"),
        "largest_batch": max(counts("steps", "largest_batch"), default=None),
        "graphs_captured": captured if captured or in_tree else None,
        "full_graph_replays": total("replays", "full"),
        "piecewise_graph_replays": total("replays", "piecewise"),
        "compilations": total("counters", "num_aot_compiles", "dynamo_graphs"),
        "compile_cache_loads": total(
            "counters", "num_aot_artifacts_loaded", "num_compiled_artifacts_loaded", "fx_graph_cache_hits"
        ),
        "cached_tokens": max((hit for hit in hits if hit is not None), default=None),
        **{name: None if value is None else int(value) for name, value in metrics.items()},
        "acceptance_rate": round((metrics["accepted_tokens"] or 0) / drafts, 4) if drafts else None,
    }


def steps_not_run(result: Reading, evidence: Reading) -> dict[str, str]:
    """The steps that were left out, and those whose point the workers show was missed."""
    missed: dict[str, str] = dict(result["not_run"])
    if (evidence["largest_batch"] or math.inf) < workload.BATCH:
        missed[workload.PADDED] = f"at most {evidence['largest_batch']} of {workload.BATCH} requests ran at once"
    if evidence["mixed_steps"] == 0:
        missed.setdefault(workload.MIXED, "no step had a decode beside a prefill")
    if evidence["cached_tokens"] == 0:
        missed[workload.CACHED] = "the repeated prompt did not hit the cache"
    return missed


def compare(record: CaseResult, plan: Plan, values: Reading) -> None:
    """Fill in what ran, what differs from the request, and what could not be read."""
    reported = {k: v for k, v in _arguments(plan).items() if isinstance(v, int) and values.get(k) is not None}
    record.requested |= reported
    shown = [*MODE_AXES, *record.requested]
    shown += [name for name in (*_ALWAYS_SHOWN, "proposer", "drafter_backend") if values.get(name) is not None]
    record.effective = {name: values.get(name) for name in shown}
    for name, asked in record.requested.items():
        ran = record.effective[name]
        if asked == AUTO or (name == "flash_attn_version" and not same(values.get("backend"), "FLASH_ATTN")):
            continue
        if ran is None:
            record.unverified.append(name)
        elif not same(asked, ran):
            record.fallbacks.append(f"{name}: {asked} -> {ran}")


def same(asked: Any, ran: Any) -> bool:
    return ran is not None and bool(asked == ran or str(asked).lower() == str(ran).lower())
