"""The names that matrices and results share: statuses, modes, devices and backends.

A *matrix* is a YAML file that describes tests, and a *case* is one of those tests. A *label* is a value of a matrix's
axis, as ids and results spell it.
"""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Status = Literal[
    "supported",
    "fallback",  # vLLM ran something other than what was asked.
    "rejected",  # vLLM refused on purpose.
    "wrong_output",
    "crashed",
    "timeout",
    "out_of_memory",
    "leaked",  # The device's memory was not freed after the case.
    "blocked",  # The case could not be tested.
    "skipped",
    "not_run",
]
STATUSES: tuple[Status, ...] = get_args(Status)
WORKING: frozenset[Status] = frozenset({"supported", "fallback"})
"""The engine ran, and its output was right."""
FAILING: frozenset[Status] = frozenset({"wrong_output", "crashed", "timeout", "out_of_memory", "leaked"})
"""Something broke. `rejected` is in neither set, because a clear refusal is no fault."""
NO_VERDICT: frozenset[Status] = frozenset({"blocked", "skipped", "not_run"})
"""The case was not tested, so its result says nothing about the device."""

Stage = Literal["generate", "config", "call"]
"""How far a case goes: it generates output, only resolves vLLM's configuration, or calls one function."""

ENTRYPOINTS = ("offline", "server")
"""`offline` uses `vllm.LLM`, and `server` uses `vllm serve`."""

AUTO = "auto"
"""The label of a backend or mode that is left to vLLM."""

MODE_AXES = ("backend", "cudagraph_mode", "compilation_mode")
CUDAGRAPH_MODES = ("NONE", "PIECEWISE", "FULL", "FULL_DECODE_ONLY", "FULL_AND_PIECEWISE")
# A compile mode's number in vLLM is its position in these tuples. vLLM 0.11 calls them levels, with other names.
COMPILATION_MODES = ("NONE", "STOCK_TORCH_COMPILE", "DYNAMO_TRACE_ONCE", "VLLM_COMPILE")
COMPILATION_LEVELS = ("NO_COMPILATION", "DYNAMO_AS_IS", "DYNAMO_ONCE", "PIECEWISE")

DEVICES = ("cpu", "cuda", "rocm", "xpu", "npu", "mlu", "vacc")
CUSTOM = "custom"
"""In a matrix, this device name stands for every device that a package or a declaration adds to `DEVICES`."""
DEVICE_ALIASES = {"ascend": "npu"}


@dataclass(frozen=True)
class Preset:
    """A short name for one of vLLM's attention backends, with the settings and requirements that go with it."""

    backend: str
    settings: dict[str, Any] = field(default_factory=dict)


def _flash_attention(**options: int) -> dict[str, Any]:
    return {"attention_config": {**options, "flash_attn_max_num_splits_for_cuda_graph": 16}}


def _nvidia(capability: str) -> dict[str, Any]:
    # AMD's gfx90a also reports capability 9.0, so the vendor is part of the condition.
    return {"device": "cuda", "capability": capability}


PRESETS = {
    "FA2": Preset("FLASH_ATTN", {"engine": _flash_attention(flash_attn_version=2)}),
    "FA3": Preset("FLASH_ATTN", {"engine": _flash_attention(flash_attn_version=3), "requires": _nvidia("9.0")}),
    "FlashInfer": Preset("FLASHINFER", {"requires": {"packages": {"flashinfer": ""}}}),
    "TritonAttn": Preset("TRITON_ATTN"),
    "RocmAttn": Preset("ROCM_ATTN", {"requires": {"device": "rocm"}}),
    "FlashMLA": Preset("FLASHMLA", {"requires": _nvidia("9.0")}),
    "FlashAttentionMLA": Preset("FLASH_ATTN_MLA", {"engine": _flash_attention(), "requires": _nvidia("9.0")}),
    "CutlassMLA": Preset("CUTLASS_MLA", {"requires": _nvidia("10.0")}),
    "FlashInferMLA": Preset("FLASHINFER_MLA", {"requires": _nvidia("10.0")}),
}


def backend_name(label: str) -> str:
    """Return vLLM's name for the attention backend that a label asks for: `FA2` gives `FLASH_ATTN`."""
    return PRESETS[label].backend if label in PRESETS else label


def device_name(typed: str) -> str:
    """Return a device's name as ids and results spell it."""
    name = typed.strip().lower()
    return DEVICE_ALIASES.get(name, name)


def nearest(typed: str, names: Iterable[str], cutoff: float = 0.0) -> str | None:
    """Return the name most like `typed`, in any letter case, or None if its similarity is below `cutoff` (0 to 1)."""
    folded = {name.lower(): name for name in names}
    plain = unicodedata.normalize("NFKC", typed[:200]).lower()  # This turns full-width letters into plain ones.
    matches = difflib.get_close_matches(plain, folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def unknown(kind: str, typed: str, names: Iterable[str]) -> str:
    """Return the error message for a name that is not among `names`, with the nearest of them as a suggestion."""
    match = nearest(typed, names)
    return f"unknown {kind} {typed!r}" + (f"; did you mean {match!r}?" if match else "")
