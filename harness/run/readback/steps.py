"""Classifies an engine step, and says which graph vLLM's rules assign to it.

A step is one forward pass over one batch. Its dispatch mode is how it runs: eagerly, in piecewise graphs, or in one
full graph.
"""

from __future__ import annotations

from harness.child.protocol.engine import Graphs
from harness.child.protocol.readback import DispatchMode, Step

DISPATCH_MODES: tuple[DispatchMode, ...] = ("eager", "piecewise", "full")
"""Ordered by how much of a step is inside a graph, from nothing to all of it."""
ABOVE = "above_largest_graph"
"""The kind of a step that should run in a graph, but has more tokens than the largest one."""
KINDS = (
    "decode",
    "padded_decode",
    "prefill",
    "padded_prefill",
    "later_chunk",
    "padded_later_chunk",
    "mixed",
    "padded_mixed",
    ABOVE,
)
"""The kinds of step that a result counts. A padded step has fewer tokens than the graph that it runs in.

A `later_chunk` step continues a chunked prefill, and a `mixed` step has both prefills and decodes.
"""
# For each graph mode, the dispatch mode of a batch of decodes and that of any other batch.
# This follows `CUDAGraphMode` in vllm/config/compilation.py.
MODES: dict[str, tuple[DispatchMode, DispatchMode]] = {
    "NONE": ("eager", "eager"),
    "PIECEWISE": ("piecewise", "piecewise"),
    "FULL": ("full", "full"),
    "FULL_DECODE_ONLY": ("full", "eager"),
    "FULL_AND_PIECEWISE": ("full", "piecewise"),
}


def dispatch_modes_of(graphs: Graphs) -> tuple[DispatchMode, DispatchMode]:
    """Return the dispatch modes that the configured graph mode promises: for decodes, and for other batches."""
    return MODES.get(str(graphs.mode), MODES["NONE"])


def is_plain_decode(step: Step) -> bool:
    """Whether both of vLLM's model runners would send the step to a decode graph.

    They differ on a prefill that happens to have the shape of a decode, so such a step is not plain. `step.uniform`
    says that each request has as many tokens as a decode has.
    """
    return step.uniform and not step.prefills


def is_plain_prefill(step: Step) -> bool:
    """Whether the step has a prefill, and neither model runner would send it to a decode graph."""
    return bool(step.prefills) and not step.uniform and step.tokens > step.requests


def graph_for(step: Step, graphs: Graphs) -> tuple[DispatchMode, int | None]:
    """Return the lowest dispatch mode that is right for the step, and the size of its graph if it has one."""
    decodes, others = dispatch_modes_of(graphs)
    if decodes != others and is_plain_decode(step) and (size := _smallest(graphs.decode_sizes, step.tokens)):
        return decodes, size
    if others != "eager" and (size := _smallest(graphs.sizes, step.tokens)):
        return others, size
    return "eager", None


def step_kind(step: Step, graphs: Graphs) -> str:
    """Return which of `KINDS` the step is."""
    decodes, others = dispatch_modes_of(graphs)
    _, size = graph_for(step, graphs)
    has_graphs_for_it = (decodes if is_plain_decode(step) else others) != "eager"
    if size is None and has_graphs_for_it:
        return ABOVE
    return f"padded_{_content(step)}" if size and size > step.tokens else _content(step)


def batches_without_graph(graphs: Graphs, max_requests: int, tokens_each: int) -> range:
    """Return the sizes of decode batch, up to `max_requests`, that are larger than the largest captured graph."""
    decodes, others = dispatch_modes_of(graphs)
    if decodes == "eager":
        return range(0)
    sizes = graphs.sizes if decodes == others else graphs.decode_sizes
    return range(max(sizes, default=0) // tokens_each + 1, max_requests + 1)


def _content(step: Step) -> str:
    if not step.prefills:
        return "decode"
    if step.prefills < step.requests:
        return "mixed"
    return "later_chunk" if step.later_chunks else "prefill"


def _smallest(sizes: list[int], tokens: int) -> int | None:
    return min((size for size in sizes if size >= tokens), default=None)
