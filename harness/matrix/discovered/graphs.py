"""Predicts the graph mode that vLLM will use, from what the platform and the attention backend declare.

This follows `CompilationConfig.resolve_cudagraph_mode_and_sizes`, whose rules are the same in 0.11 and 0.35.

A *graph mode* is vLLM's `cudagraph_mode`. A prediction is written as an `expect` rule of a test matrix. Its status is
`supported` if vLLM runs what was asked, `fallback` if vLLM runs the mode under `effective` instead, and `rejected` if
vLLM refuses on purpose.
"""

from __future__ import annotations

from typing import Any

from harness.child.protocol.discover import GraphSupport

MODE_PAIRS = (
    ("NONE", "NONE"),
    ("FULL_DECODE_ONLY", "NONE"),
    ("FULL", "NONE"),
    ("PIECEWISE", "VLLM_COMPILE"),
    ("FULL_DECODE_ONLY", "VLLM_COMPILE"),
    ("FULL_AND_PIECEWISE", "VLLM_COMPILE"),
    ("FULL", "VLLM_COMPILE"),
)
"""The graph and compile modes to test together. For the other three pairs, the result depends on vLLM's release."""

FULLEST_GRAPH_MODE: dict[GraphSupport | None, str] = {
    "ALWAYS": "FULL",
    "UNIFORM_BATCH": "FULL_DECODE_ONLY",
    "UNIFORM_SINGLE_TOKEN_DECODE": "FULL_DECODE_ONLY",
    "NEVER": "NONE",
    None: "FULL_DECODE_ONLY",
}
"""For each level of graph support, the graph mode that tests it without compiling. None is an unknown level."""


def expectation(platform_has_graphs: bool, level: GraphSupport | None, mode: str, compiled: bool) -> dict[str, Any]:
    """Return the `expect` rule, without its `when`, for a test that asks for the graph mode `mode`.

    `level` is the backend's `AttentionCGSupport`. The rule is empty if the declarations do not decide the result.
    """
    if mode == "NONE":
        return _supported("The platform offers this backend")
    if not platform_has_graphs:
        return _fallback("NONE", "The platform declares no graphs, so vLLM turns them off")
    if mode == "PIECEWISE":
        return _supported("The platform declares graphs, and piecewise ones leave attention out")
    if level is None:
        return {}
    if level == "NEVER" and mode == "FULL":
        reason = "The backend declares NEVER, so vLLM refuses full graphs for every batch"
        return {"status": "rejected", "error": {"match": "FULL is not supported with"}, "reason": reason}
    if level == "NEVER":
        return _fallback("PIECEWISE" if compiled else "NONE", "The backend declares NEVER, so no graph may hold it")
    if level != "ALWAYS" and mode == "FULL":
        instead = "FULL_AND_PIECEWISE" if compiled else "FULL_DECODE_ONLY"
        return _fallback(instead, f"The backend declares {level}, so only decodes get a full graph")
    return _supported(f"The backend declares {level}")


def _supported(reason: str) -> dict[str, Any]:
    return {"status": "supported", "reason": reason}


def _fallback(mode: str, reason: str) -> dict[str, Any]:
    return {"status": "fallback", "effective": {"cudagraph_mode": mode}, "reason": reason}
