"""Shrinks a model's configuration to that of a miniature: a model of a few layers, with random weights.

The miniature keeps what selects a kernel. That is every kind of layer, the head size, the ratio of query heads to KV
heads, the number of experts for each token, the shared experts, and the kind of rotary embedding (rope). Widths, the
number of layers and the number of experts become small. `special_cases.py` has the exceptions to this rule.

Architectures have different names for one setting, so each setting below is a tuple of names.
"""

from __future__ import annotations

import copy
import json
import re
from typing import Any

from ..protocol.wire import Arguments
from . import special_cases
from .tokenizer import SPECIAL_IDS, VOCABULARY_SIZE

HIDDEN_SIZE = 256
KV_HEADS = 2
"""With one KV head, a kernel that maps query heads to the wrong KV head would still be right."""
LATENT_ATTENTION_HEADS = 16
"""Kernels for latent attention (MLA) often need this many heads. DeepSeek-V2-Lite has as many."""
WINDOW = 32
"""A sliding window is so short that most requests cross it, and that one token more or less changes the output."""
CONTEXT = 32768

_LAYERS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
_HIDDEN = ("hidden_size", "n_embd", "d_model", "word_embed_proj_dim")
_HEADS = ("num_attention_heads", "n_head", "n_heads")
_KV_HEADS = ("num_key_value_heads", "num_kv_heads")
_EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
_EXPERTS_PER_TOKEN = ("num_experts_per_tok", "num_experts_per_token", "moe_k", "moe_topk", "top_k_experts")
_NOT_BY_LAYER = re.compile("_token_id|_limit$|_multipliers|^mtp_")
_DENSE_LAYERS_FIRST = ("first_k_dense_replace", "num_dense_layers")
# An expert's width must differ from the hidden size, because `routers.py` recognises a weight's axis by its size.
_UPPER_LIMITS = {
    **dict.fromkeys(("intermediate_size", "intermediate_size_mlp", "ffn_dim", "ffn_hidden_size", "n_inner"), 384),
    **dict.fromkeys(("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"), 384),
    **dict.fromkeys(("moe_intermediate_size", "expert_ffn_hidden_size", "shared_intermediate_size"), 128),
    **dict.fromkeys(("sliding_window", "sliding_window_size", "local_attention"), WINDOW),
    **dict.fromkeys(_DENSE_LAYERS_FIRST, 1),
    **dict.fromkeys(("n_groups", "mamba_n_groups", "mamba_ngroups"), 2),
    **dict.fromkeys(("time_step_rank", "mamba_dt_rank"), 16),
    # Transformers needs memory in the square of a state-space layer's chunk size.
    **dict.fromkeys(("chunk_size", "mamba_chunk_size"), 64),
    **dict.fromkeys(("num_nextn_predict_layers", "num_mtp_layers"), 0),
    "attention_chunk_size": 128,  # It must be a multiple of the KV cache's block size.
    "q_lora_rank": 384,
    "hidden_size_per_layer_input": 64,
    "vocab_size_per_layer_input": VOCABULARY_SIZE,
}


def miniature_config(model_class: Any, real: Arguments | None) -> Arguments:
    """A miniature's configuration. `real` is a real model's `config.json`, or None for the architecture's usual one."""
    config_class = model_class.config_class
    name = model_class.__name__
    given = copy.deepcopy(special_cases.PUBLISHED.get(name, {}) if real is None else real)
    config = config_class(**given)
    values: Arguments = json.loads(json.dumps(config.to_dict(), default=str), object_hook=_without_bookkeeping)
    if "text_config" in values:
        values["text_config"] = _shrunk(values["text_config"], type(config.text_config))
        _set(values["vision_config"], ("out_hidden_size",), values["text_config"]["hidden_size"])
    elif not values.get("is_encoder_decoder"):
        values = _shrunk(values, config_class)
    special_cases.adjust(name, values)
    return values


def _without_bookkeeping(values: Arguments) -> Arguments:
    return {name: value for name, value in values.items() if name not in ("_name_or_path", "output_attentions")}


def _shrunk(values: Arguments, config_class: Any) -> Arguments:
    small = copy.deepcopy(values)
    _keep_each_kind_of_layer(small)
    _keep_few_experts(small)
    _set_context(small)
    for name, limit in _UPPER_LIMITS.items():
        if isinstance(small.get(name), list):
            small[name] = [min(each, limit) for each in small[name]]
        elif isinstance(small.get(name), int):
            small[name] = min(small[name], limit)
    small.update(SPECIAL_IDS, vocab_size=VOCABULARY_SIZE)
    _keep_few_heads(small, config_class)
    _keep_few_recurrent_heads(small)
    return small


def _get(values: Arguments, names: tuple[str, ...]) -> Any:
    return next((values[name] for name in names if values.get(name)), None)


def _set(values: Arguments, names: tuple[str, ...], value: Any) -> None:
    values.update({name: value for name in names if values.get(name)})


def _keep_each_kind_of_layer(values: Arguments) -> None:
    """Keep the first layer of each kind. The last comes twice, so that mixing up two layers' caches would show."""
    count = _get(values, _LAYERS) or len(values["layers_block_type"])
    # Such a list says for each layer what it is, as `layer_types` does. Others list the indices of some layers.
    lists = {
        name: value
        for name, value in values.items()
        if isinstance(value, list)
        and len(value) == count
        and value != list(range(count))
        and not _NOT_BY_LAYER.search(name)
    }
    kinds = [json.dumps([value[layer] for value in lists.values()]) for layer in range(count)]
    kept = sorted(kinds.index(kind) for kind in set(kinds))
    if _get(values, _DENSE_LAYERS_FIRST) and "mlp_layer_types" not in lists:
        kept.insert(0, 0)
    kept.append(kept[-1])
    values.update({name: [value[layer] for layer in kept] for name, value in lists.items()})
    _set(values, _LAYERS, len(kept))


def _keep_few_experts(values: Arguments) -> None:
    """Keep four times as many experts as one token uses. With fewer, their weights would nearly sum to 1 already."""
    experts, per_token = _get(values, _EXPERTS), _get(values, _EXPERTS_PER_TOKEN)
    if not (isinstance(experts, int) and isinstance(per_token, int)):
        return
    # Fused routing kernels are often only for a power of two.
    kept = min(experts, max(8, 1 << (4 * per_token - 1).bit_length()))
    _set(values, _EXPERTS, kept)
    if (values.get("n_group") or 1) > 1:
        groups = min(values["n_group"], 4)
        values.update(n_group=groups, topk_group=max(2, groups * values["topk_group"] // values["n_group"]))


def _set_context(values: Arguments) -> None:
    # Transformers 4 has `rope_scaling` and `rope_theta` where Transformers 5 has `rope_parameters`.
    rope = values.get("rope_parameters") or values.get("rope_scaling") or {}
    kind = rope.get("rope_type", "default")
    if kind == "llama3":
        # This scaling changes only waves that are longer than a part of the original context. A request must span one.
        rope["original_max_position_embeddings"] = 256
    # Other kinds of scaling are computed from the context, and learned positions have a weight for each.
    if kind in ("default", "llama3") and (rope or "rope_theta" in values):
        # Beyond `index_topk` tokens, sparse attention picks some. With random weights, rounding would change which.
        context = values.get("index_topk") or CONTEXT
        _set(values, ("max_position_embeddings", "max_seq_len", "original_max_position_embeddings"), context)


def _keep_few_heads(values: Arguments, config_class: Any) -> None:
    heads, hidden = _get(values, _HEADS), _get(values, _HIDDEN)
    _set(values, _HIDDEN, HIDDEN_SIZE)
    if not heads:
        return
    if values.get("kv_lora_rank"):
        _set(values, _HEADS + _KV_HEADS, min(heads, LATENT_ATTENTION_HEADS))
        return
    size = values.get("head_dim") or hidden // heads
    kv_heads = _get(values, _KV_HEADS) or heads
    ratio = heads // kv_heads
    kept = min(kv_heads, max(KV_HEADS, -(-HIDDEN_SIZE // (size * ratio))))
    _set(values, _HEADS, kept * ratio)
    _set(values, _KV_HEADS, kept)
    if by_layer := values.get("num_attention_heads_per_layer"):
        values["num_attention_heads_per_layer"] = [each * kept // kv_heads for each in by_layer]
    if not (values.get("head_dim") and _keeps_head_size(config_class, values)):
        _set(values, _HIDDEN, kept * ratio * size)


def _keeps_head_size(config_class: Any, values: Arguments) -> bool:
    """Whether the class accepts a head size that is not the hidden size divided by the number of heads."""
    sizes = {name: value for name, value in values.items() if name in (*_HIDDEN, *_HEADS, *_KV_HEADS, "head_dim")}
    try:
        return bool(config_class(**sizes).to_dict()["head_dim"] == values["head_dim"])
    except Exception:  # Each release of Transformers raises another class.
        return False


def _keep_few_recurrent_heads(values: Arguments) -> None:
    """State-space and linear attention layers keep their head size and their state size."""
    width = _get(values, _HIDDEN) * (_get(values, ("mamba_expand", "expand")) or 2)
    for heads, size in (
        ("mamba_n_heads", "mamba_d_head"),
        ("mamba_num_heads", "mamba_head_dim"),
        ("n_mamba_heads", "mamba_headdim"),
        ("num_heads", "head_dim"),
    ):
        if values.get(heads) and values.get(size):
            values[heads] = width // values[size]
    _set(values, ("mamba_d_ssm",), width)
    if values.get("linear_num_key_heads"):
        ratio = values["linear_num_value_heads"] // values["linear_num_key_heads"]
        values.update(linear_num_key_heads=KV_HEADS, linear_num_value_heads=KV_HEADS * ratio)
    _set(values, ("linear_num_heads",), KV_HEADS)
