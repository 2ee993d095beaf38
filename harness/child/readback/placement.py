"""Reads which part of the model a worker holds: its shard of each weight, its layers and its experts.

The sizes of the process groups do not show that a model was split, because each rank could still hold all of it.
"""

from __future__ import annotations

import re
import sys
from typing import Any

from ..protocol.readback import Placement
from .model import model_of

_LAYER = re.compile(r"\.(\d+)\.")


def of_worker(worker: Any) -> Placement:
    state, model = sys.modules["vllm.distributed.parallel_state"], model_of(worker)
    parallel = worker.vllm_config.parallel_config
    decoder = model.get_language_model() if hasattr(model, "get_language_model") else model
    layers = {int(match[1]) for name, _ in decoder.named_parameters() if (match := _LAYER.search(name))}
    linears = [module for module in decoder.modules() if hasattr(module, "input_size_per_partition")]
    # Each input of such a layer belongs to one tensor-parallel rank, and an all-reduce adds up their results.
    split = next((each for each in linears if each.input_size_per_partition < each.input_size), None)
    tables = (getattr(module, "expert_map", None) for module in decoder.modules())
    table = next((each for each in tables if each is not None), None)
    return Placement(
        # The engines of a dense model each call themselves rank 0, and have their number under another name.
        data_rank=getattr(parallel, "data_parallel_index", None) or parallel.data_parallel_rank,
        pipeline_rank=state.get_pp_group().rank_in_group,
        tensor_rank=state.get_tp_group().rank_in_group,
        layers=sorted(layers),
        shards=split.input_size // split.input_size_per_partition if split else 1 if linears else None,
        shard=split.tp_rank if split else 0,
        experts=None if table is None else (table >= 0).nonzero().flatten().tolist(),
    )
