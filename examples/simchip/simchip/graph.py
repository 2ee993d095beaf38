"""Graph capture and replay in software. A capture records each torch operator on a list, which is called the tape.

As on a real device, a replay repeats those operators on the captured buffers, and runs no model code. So a Python value
that was read during the capture never changes, and a replay does not see a buffer that replaced a captured one.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from vllm import forward_context


@dataclass(frozen=True)
class Launch:
    """One operator on the tape."""

    operator: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: list[tuple[int, torch.Tensor]]
    """Each buffer that the operator created, with its index among the operator's results."""
    context: Any
    """The forward context at the time of the capture, from which vLLM's attention operators read their metadata."""

    def repeat(self) -> None:
        if self.context is None:
            result = self.operator(*self.args, **self.kwargs)
        else:
            with forward_context.override_forward_context(self.context):
                result = self.operator(*self.args, **self.kwargs)
        results = [result] if isinstance(result, torch.Tensor) else tree_leaves(result)
        for place, buffer in self.outputs:
            buffer.copy_(results[place])


class Graph:
    """Has the methods of `torch.cuda.CUDAGraph` that vLLM calls."""

    captured_bytes = 0
    """The size of the buffers of every graph in this process."""

    def __init__(self) -> None:
        self.tape: list[Launch] = []

    def capture_begin(self, pool: object = None) -> None:
        _recorder.start(self.tape)

    def capture_end(self) -> None:
        _recorder.stop()
        Graph.captured_bytes += sum(buffer.nbytes for launch in self.tape for _, buffer in launch.outputs)

    def replay(self) -> None:
        with torch.inference_mode():
            for launch in self.tape:
                launch.repeat()


@contextlib.contextmanager
def capture(graph: Graph, pool: object = None, stream: object = None) -> Iterator[None]:
    """The replacement for `torch.cuda.graph`."""
    graph.capture_begin(pool)
    try:
        yield
    finally:
        graph.capture_end()


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Adds each operator that torch dispatches to the tape of the graph that is being captured.

    vLLM's breakable graphs end one capture and begin the next from inside the attention operator. At that moment torch
    has taken this mode off its stack, and will put it back itself. So there `start` and `stop` only change the tape.
    """

    def __init__(self) -> None:
        super().__init__()
        self._tape: list[Launch] = []
        self._inside_operator = False

    def start(self, tape: list[Launch]) -> None:
        self._tape = tape
        if not self._inside_operator:
            self.__enter__()

    def stop(self) -> None:
        if not self._inside_operator:
            self.__exit__(None, None, None)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tape = self._tape
        self._inside_operator = True
        try:
            result = operator(*args, **(kwargs or {}))
        finally:
            self._inside_operator = False
        broke_the_graph = self._tape is not tape
        only_allocated = "empty" in operator.__name__
        if not broke_the_graph and not only_allocated:
            self._record(operator, args, kwargs or {}, result)
        return result

    def _record(self, operator: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        inputs = {_storage(value) for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)}
        outputs = [
            (place, value)
            for place, value in enumerate(tree_leaves(result))
            if isinstance(value, torch.Tensor) and _storage(value) not in inputs
        ]
        is_vllms = operator.namespace != "aten"
        # An operator that only makes a view need not be repeated. A view is recognised by its storage and not by the
        # operator's name, because `reshape` and `to` sometimes copy.
        if outputs or is_vllms or operator._schema.is_mutable:
            context = forward_context._forward_context if is_vllms else None
            self._tape.append(Launch(operator, args, kwargs, outputs, context))


_recorder = _Recorder()


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())
