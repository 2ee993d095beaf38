"""Works out the effective value of each setting, which is the value that really ran, from the workers' reports.

The reports of all workers together are the read-back. A step is one forward pass of the engine.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from pydantic import JsonValue

from harness.child.protocol.engine import Configuration, Platform
from harness.child.protocol.readback import ReadBack, Worker
from harness.matrix.vocabulary import COMPILATION_MODES
from harness.results.record import Values

_RECURRENT_BACKENDS = re.compile(r"MAMBA|GDN|LINEAR|SHORT_CONV")
_CACHE_LOADS = ("num_aot_artifacts_loaded", "num_compiled_artifacts_loaded", "fx_graph_cache_hits")
"""The workers' counters that grow when compiled code is loaded from the cache."""
# A platform may ignore these and leave the configuration as it was, so they are read only from the loaded model.
_ONLY_AS_LOADED = ("dtype", "kv_cache_dtype")


def of_configuration(configuration: Configuration) -> Values:
    """Return the values in a resolved configuration. The backend is None, because the worker chooses it later."""
    return {
        **configuration.scalars,
        "backend": None,
        "cudagraph_mode": configuration.graphs.mode,
        "compilation_mode": _compilation_name(configuration),
    }


def of_engine(read_back: ReadBack, platform: Platform) -> Values:
    """Return the effective values of a built engine. A value that could not be read is None.

    `cudagraph_mode` here is the mode in the workers' configuration. `dispatch.read` gives the mode that steps ran in.
    """
    readings = [_of_worker(worker, platform) for worker in read_back.workers]
    names = dict.fromkeys(name for reading in readings for name in reading)
    values = {name: agreed(reading.get(name) for reading in readings) for name in names}
    tensor, pipeline = values.get("tensor_parallel_size"), values.get("pipeline_parallel_size")
    context = values.get("prefill_context_parallel_size", 1)  # vLLM 0.11 does not have this setting.
    if isinstance(tensor, int) and isinstance(pipeline, int) and isinstance(context, int):
        # For a dense model each data-parallel rank is a separate engine that reports a size of 1, so count the workers.
        values["data_parallel_size"] = len(readings) // (tensor * pipeline * context)
    if values.get("speculation") and read_back.final:
        values["speculation"] = happened(read_back.counts.draft_tokens)
    if (loads := cache_loads(read_back)) is not None:
        values["compile_cache"] = "warm" if loads else "cold"
    return values


def agreed(values: Iterable[JsonValue]) -> JsonValue:
    """Combine the workers' values of one setting.

    The result is None if any worker could not read it. Differing values are joined with `+`, which matches no request.
    """
    distinct = list(dict.fromkeys(values))
    if not distinct or None in distinct:
        return None
    return distinct[0] if len(distinct) == 1 else "+".join(sorted(map(str, distinct)))


def happened(count: int | None) -> bool | None:
    """Whether an event was counted at least once. None if the count is unknown."""
    return None if count is None else count > 0


def counted(read_back: ReadBack, *names: str) -> int | None:
    """Return the sum of the named counters over all workers, or None if no worker keeps any of them."""
    kept = [worker.counters for worker in read_back.workers if worker.counters]
    found = [counters[name] for counters in kept for name in names if name in counters]
    return sum(found) if found else None


def cache_loads(read_back: ReadBack) -> int | None:
    """Return how many compiled artifacts the workers loaded from the compile cache."""
    return counted(read_back, *_CACHE_LOADS)


def _of_worker(worker: Worker, platform: Platform) -> Values:
    configured = of_configuration(worker.configuration) if worker.configuration else {}
    backends = worker.backends or []
    # A hybrid model also has backends for its recurrent layers, which a matrix's `backend` value does not choose.
    attention_backends = [name for name in backends if not _RECURRENT_BACKENDS.search(name)]
    return {
        **configured,
        **dict.fromkeys(_ONLY_AS_LOADED),
        **worker.loaded,
        "backend": "+".join(attention_backends or backends) or None,
        "drafter_backend": "+".join(worker.drafter_backends or ()) or None,
        "proposer": worker.proposer,
        "flash_attn_version": worker.flash_attn_version,
        "compilation_mode": _compilation_mode(worker, platform),
    }


def _compilation_mode(worker: Worker, platform: Platform) -> str | None:
    configured = _compilation_name(worker.configuration) if worker.configuration else None
    if configured == "NONE":
        by_compiler = {"vllm": "VLLM_COMPILE", "torch": "STOCK_TORCH_COMPILE"}
        return by_compiler.get(str(worker.compiled_by), "NONE")
    if worker.compiled_by in ("vllm", "torch"):
        return configured
    # A vendor's model runner may use a compiler that we cannot detect, so there the mode is unknown and not NONE.
    return "NONE" if worker.compiled_by == "nothing" and platform.in_tree else None


def _compilation_name(configuration: Configuration) -> str | None:
    number = configuration.compilation_mode
    return None if number is None else dict(enumerate(COMPILATION_MODES)).get(number)
