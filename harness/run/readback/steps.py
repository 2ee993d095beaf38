"""What kind of step each was, and how vLLM's own rules say that it should have run."""

from __future__ import annotations

from harness.child.protocol.engine import DispatchMode, Graphs, Step

DISPATCH_MODES: tuple[DispatchMode, ...] = ("eager", "piecewise", "full")
"""In the order of how much of a step is in a graph."""
ABOVE = "above_largest_graph"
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
# How each mode runs a batch of decodes, and how any other (`CUDAGraphMode` in vllm/config/compilation.py).
MODES: dict[str, tuple[DispatchMode, DispatchMode]] = {
    "NONE": ("eager", "eager"),
    "PIECEWISE": ("piecewise", "piecewise"),
    "FULL": ("full", "full"),
    "FULL_DECODE_ONLY": ("full", "eager"),
    "FULL_AND_PIECEWISE": ("full", "piecewise"),
}


def ways_of(graphs: Graphs) -> tuple[DispatchMode, DispatchMode]:
    return MODES.get(str(graphs.mode), MODES["NONE"])


def is_plain_decode(step: Step) -> bool:
    """Only these surely take a decode graph. For a prefill of the same shape, vLLM's two runners differ."""
    return step.uniform and not step.prefills


def is_plain_prefill(step: Step) -> bool:
    """These surely do not."""
    return bool(step.prefills) and not step.uniform and step.tokens > step.requests


def graph_for(step: Step, graphs: Graphs) -> tuple[DispatchMode, int | None]:
    """The least that the step is due, and the size of that graph."""
    decodes, others = ways_of(graphs)
    if decodes != others and is_plain_decode(step) and (size := _smallest(graphs.decode_sizes, step.tokens)):
        return decodes, size
    if others != "eager" and (size := _smallest(graphs.sizes, step.tokens)):
        return others, size
    return "eager", None


def kind_of(step: Step, graphs: Graphs) -> str:
    decodes, others = ways_of(graphs)
    _, size = graph_for(step, graphs)
    has_graphs_for_it = (decodes if is_plain_decode(step) else others) != "eager"
    if size is None and has_graphs_for_it:
        return ABOVE
    return f"padded_{_content(step)}" if size and size > step.tokens else _content(step)


def batches_without_graph(graphs: Graphs, max_requests: int, tokens_each: int) -> range:
    """The numbers of decoding requests that do not get the graph which the mode promises them."""
    decodes, others = ways_of(graphs)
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
