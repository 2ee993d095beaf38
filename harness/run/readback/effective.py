"""The values that really ran, from what each worker reports."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pydantic import JsonValue

from harness.child.protocol.engine import Configuration, Platform, ReadBack, Worker
from harness.matrix.vocabulary import COMPILATION_MODES
from harness.results.record import Values

_RECURRENT_BACKENDS = re.compile(r"MAMBA|GDN|LINEAR|SHORT_CONV")
_CACHE_LOADS = ("num_aot_artifacts_loaded", "num_compiled_artifacts_loaded", "fx_graph_cache_hits")
# A platform may ignore these and leave the configuration as it was, so only the loaded model can vouch for them.
_ONLY_AS_LOADED = ("dtype", "kv_cache_dtype")


def of_configuration(configuration: Configuration) -> Values:
    """What a resolved configuration says. It cannot know the backend, which the worker chooses."""
    return {
        **configuration.scalars,
        "backend": None,
        "cudagraph_mode": configuration.graphs.mode,
        "compilation_mode": _compilation_name(configuration),
    }


def of_engine(read_back: ReadBack, platform: Platform) -> Values:
    """The graph mode here is the one that the workers settled on. `dispatch` says what came of it."""
    readings = [_of_worker(worker, platform) for worker in read_back.workers]
    names = dict.fromkeys(name for reading in readings for name in reading)
    values = {name: agreed(reading.get(name) for reading in readings) for name in names}
    tensor, pipeline = values.get("tensor_parallel_size"), values.get("pipeline_parallel_size")
    context = values.get("prefill_context_parallel_size", 1)  # vLLM 0.11 has no such ranks.
    if isinstance(tensor, int) and isinstance(pipeline, int) and isinstance(context, int):
        # The ranks of a dense model are engines of their own, and each says 1.
        values["data_parallel_size"] = len(readings) // (tensor * pipeline * context)
    if values.get("speculation") and read_back.final:
        values["speculation"] = happened(read_back.counts.draft_tokens)
    if (loads := cache_loads(read_back)) is not None:
        values["compile_cache"] = "warm" if loads else "cold"
    return values


def agreed(values: Iterable[JsonValue]) -> JsonValue:
    """Workers that disagree match no request. One that cannot tell leaves the value unknown."""
    distinct = list(dict.fromkeys(values))
    if not distinct or None in distinct:
        return None
    return distinct[0] if len(distinct) == 1 else "+".join(sorted(map(str, distinct)))


def happened(count: int | None) -> bool | None:
    return None if count is None else count > 0


def counted(read_back: ReadBack, *names: str) -> int | None:
    """The sum of these counters over all workers. None if no worker keeps any of them."""
    kept = [worker.counters for worker in read_back.workers if worker.counters]
    found = [counters[name] for counters in kept for name in names if name in counters]
    return sum(found) if found else None


def cache_loads(read_back: ReadBack) -> int | None:
    return counted(read_back, *_CACHE_LOADS)


def _of_worker(worker: Worker, platform: Platform) -> Values:
    configured = of_configuration(worker.configuration) if worker.configuration else {}
    backends = worker.backends or []
    attending = [name for name in backends if not _RECURRENT_BACKENDS.search(name)]
    return {
        **configured,
        **dict.fromkeys(_ONLY_AS_LOADED),
        **worker.loaded,
        "backend": "+".join(attending or backends) or None,
        "drafter_backend": "+".join(worker.drafter_backends or ()) or None,
        "proposer": worker.proposer,
        "flash_attn_version": worker.flash_attn_version,
        "compilation_mode": _compilation_mode(worker, platform),
    }


def _compilation_mode(worker: Worker, platform: Platform) -> str | None:
    configured = _compilation_name(worker.configuration) if worker.configuration else None
    if configured == "NONE":
        unasked = {"vllm": "VLLM_COMPILE", "torch": "STOCK_TORCH_COMPILE"}
        return unasked.get(str(worker.compiled_by), "NONE")
    if worker.compiled_by in ("vllm", "torch"):
        return configured
    # A vendor's runner may compile in a way of its own, which we would not see.
    return "NONE" if worker.compiled_by == "nothing" and platform.in_tree else None


def _compilation_name(configuration: Configuration) -> str | None:
    number = configuration.compilation_mode
    return None if number is None else dict(enumerate(COMPILATION_MODES)).get(number)
