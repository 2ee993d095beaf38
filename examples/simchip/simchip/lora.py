"""LoRA's kernels in plain torch.

vLLM loads each adapter into a slot. These kernels compute every slot for every token, and a mask then picks the token's
own. So the operators are the same for any batch, and each replay of a graph reads the tokens' slots from vLLM's
persistent buffers.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from vllm.lora.punica_wrapper.punica_base import PunicaWrapperBase

NO_ADAPTER = -1


def multiply(rows: torch.Tensor, stacked: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
    """Each row times the matrix in its slot, or zeros if it has none. `stacked` has the shape (slot, 1, out, in)."""
    rows = rows.flatten(0, -2)
    is_own = slots[: rows.shape[0], None, None] == torch.arange(stacked.shape[0])[:, None]
    return torch.einsum("ti,soi->tso", rows, stacked[:, 0]).where(is_own, 0).sum(dim=1)


class Punica(PunicaWrapperBase):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # vLLM leaves these uninitialised and writes only the real rows, while a graph also reads those that pad it.
        self._token_lora_indices.fill_(NO_ADAPTER)
        self._sampler_indices.fill_(NO_ADAPTER)
        self._embeddings_indices.zero_()

    def update_metadata(
        self, mapping: Any, lora_index_to_id: list[int | None], max_loras: int, vocab_size: int, **kwargs: Any
    ) -> None:
        """Update only the buffers. vLLM's version also groups tokens by adapter, which these kernels do not need."""
        # vLLM 0.36 no longer takes the size of the vocabulary here.
        extra = [vocab_size] if "vocab_size" in inspect.signature(self._update_base_metadata).parameters else []
        self._update_base_metadata(mapping, lora_index_to_id, max_loras, *extra)

    def token_slots(self) -> torch.Tensor:
        """Each token's slot, as the whole buffer. A graph would fix the length of vLLM's `token_lora_indices`."""
        return self._token_lora_indices

    def add_shrink(
        self, y: Any, x: torch.Tensor, lora_a_stacked: Sequence[torch.Tensor], scale: float, **kwargs: Any
    ) -> None:
        for index, stacked in enumerate(lora_a_stacked):
            y[index].add_(multiply(x, stacked, self.token_slots()), alpha=scale)

    def add_expand(
        self,
        y: torch.Tensor,
        x: Any,
        lora_b_stacked: Sequence[torch.Tensor],
        output_slices: Sequence[int],
        offset_start: int = 0,
        add_inputs: bool = True,
        **kwargs: Any,
    ) -> None:
        rows, start = y.view(-1, y.shape[-1]), offset_start
        for index, width in enumerate(output_slices):
            part = rows[:, start : start + width]
            if not add_inputs:
                part.zero_()
            part.add_(multiply(x[index], lora_b_stacked[index], self.token_slots()))
            start += width

    def add_lora_linear(
        self,
        y: torch.Tensor,
        x: torch.Tensor,
        lora_a_stacked: Sequence[torch.Tensor],
        lora_b_stacked: Sequence[torch.Tensor],
        scale: float,
        output_slices: Sequence[int],
        **kwargs: Any,
    ) -> None:
        shrunk = [multiply(x, stacked, self.token_slots()) * scale for stacked in lora_a_stacked]
        self.add_expand(y, shrunk, lora_b_stacked, output_slices, **kwargs)

    def add_lora_embedding(
        self, y: torch.Tensor, x: torch.Tensor, lora_b_stacked: torch.Tensor, add_inputs: bool = True, **kwargs: Any
    ) -> None:
        self.add_expand(y, [x], [lora_b_stacked], [y.shape[-1]], add_inputs=add_inputs)

    def add_lora_logits(
        self,
        y: torch.Tensor,
        x: torch.Tensor,
        lora_a_stacked: torch.Tensor,
        lora_b_stacked: torch.Tensor,
        scale: float,
        **kwargs: Any,
    ) -> None:
        shrunk = multiply(x, lora_a_stacked, self._sampler_indices) * scale
        change = multiply(shrunk, lora_b_stacked, self._sampler_indices)
        # The logits may have columns that only pad the vocabulary.
        y.view(-1, y.shape[-1])[:, : change.shape[-1]].add_(change)

    def apply_lora_full_linear(
        self,
        y: torch.Tensor,
        x: torch.Tensor,
        weight_stacked: torch.Tensor,
        bias_stacked: torch.Tensor,
        module_enabled: torch.Tensor,
    ) -> None:
        """Apply an adapter that replaces a whole linear layer, such as a classifier."""
        own = multiply(x, weight_stacked, self._sampler_indices)
        y.copy_(self._select_full_linear_output(y, own, bias_stacked, module_enabled))
