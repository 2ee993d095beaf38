"""The exceptions to the general rule by which `shapes.py` shrinks a configuration to that of a miniature.

The tables are by the name of the Transformers class.
"""

from __future__ import annotations

from operator import itemgetter
from typing import Any

from ..protocol.wire import Arguments
from .tokenizer import SPECIAL_IDS, VOCABULARY_SIZE, special_id

CANNOT_BE_MADE = {
    "DeepseekV4ForCausalLM": "vLLM reads its configuration and weights in a form that Transformers does not write",
    "HrmTextForCausalLM": "its prompts attend in both directions, and the reference scores them in one",
    "InklingForCausalLM": "vLLM needs the special tokens of its released tokenizer",
    "LongcatFlashForCausalLM": "Transformers saves weights for its zero experts, which vLLM cannot load",
    "PhimoeForCausalLM": "its router has a threshold, at which rounding alone changes the output as a fault would",
    "Qwen4ExpForCausalLM": "with random weights, rounding alone changes its output as much as a fault would",
}
"""The architectures of which a miniature would fail on a healthy engine, each with the reason."""

_GQA = {"num_key_value_heads": 8}
_FREE_HEADS = {"head_dim": 128}
_YARN = {"rope_type": "yarn", "beta_fast": 32.0, "beta_slow": 1.0, "original_max_position_embeddings": 4096}
_DEEPSEEK_ROPE = {
    "max_position_embeddings": 163840,
    "rope_scaling": {**_YARN, "factor": 40.0, "mscale": 1.0, "mscale_all_dim": 1.0},
}
_DEEPSEEK_ROUTER = {"topk_method": "noaux_tc", "scoring_func": "sigmoid"}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 8192,
}
_LLAMA = {**_GQA, "max_position_embeddings": 131072, "rope_theta": 500000.0, "rope_scaling": _LLAMA3_ROPE}
_GRANITE = {
    **_GQA,
    "embedding_multiplier": 12.0,
    "logits_scaling": 8.0,
    "residual_multiplier": 0.22,
    "attention_multiplier": 0.015625,
    "hidden_size": 2048,
}
_QWEN2 = {"hidden_size": 896, "num_attention_heads": 14, "num_key_value_heads": 2}

PUBLISHED: dict[str, Arguments] = {
    "AfmoeForCausalLM": {
        **{"num_key_value_heads": 4, "mup_enabled": True, "route_scale": 2.8},
        **{"score_func": "sigmoid", "route_norm": True, "n_group": 1, "topk_group": 1},
    },
    "ApertusForCausalLM": {**_GQA, **_FREE_HEADS},
    "AXK1ForCausalLM": _DEEPSEEK_ROUTER,
    "BloomForCausalLM": {"hidden_size": 1024, "n_head": 16},
    "CohereForCausalLM": {"num_key_value_heads": 16},
    "Cohere2ForCausalLM": {"num_key_value_heads": 16},
    "Cohere2MoeForCausalLM": {"num_key_value_heads": 16},
    "DbrxForCausalLM": {
        "attn_config": {"kv_n_heads": 2, "clip_qkv": 8.0, "rope_theta": 500000.0},
        "ffn_config": {"moe_num_experts": 16, "moe_top_k": 4},
    },
    "DeepseekV2ForCausalLM": {
        **_DEEPSEEK_ROPE,
        "num_experts_per_tok": 6,
        "first_k_dense_replace": 1,
        "n_group": 1,
        "topk_group": 1,
    },
    "DeepseekV3ForCausalLM": {**_DEEPSEEK_ROPE, **_DEEPSEEK_ROUTER},
    "DeepseekV32ForCausalLM": _DEEPSEEK_ROUTER,
    "Ernie4_5_MoeForCausalLM": _FREE_HEADS,
    "Exaone4ForCausalLM": {**_GQA, **_FREE_HEADS},
    "ExaoneMoeForCausalLM": {**_GQA, **_FREE_HEADS},
    "HunYuanDenseV1ForCausalLM": {**_GQA, **_FREE_HEADS},
    "HunYuanMoEV1ForCausalLM": {**_GQA, **_FREE_HEADS, "num_experts": 64, "moe_topk": 8},
    "MixtralForCausalLM": _FREE_HEADS,
    "FalconForCausalLM": {"hidden_size": 512, "num_attention_heads": 8},
    "FalconH1ForCausalLM": {"mamba_n_heads": 16, "mamba_d_head": 64, "mamba_d_state": 128},
    "Glm4MoeForCausalLM": _FREE_HEADS,
    "Glm4MoeLiteForCausalLM": {**_DEEPSEEK_ROUTER, "first_k_dense_replace": 1},
    "GlmMoeDsaForCausalLM": _DEEPSEEK_ROUTER,
    "GraniteForCausalLM": _GRANITE,
    "GraniteMoeForCausalLM": _GRANITE,
    "GraniteMoeHybridForCausalLM": {
        **_GRANITE,
        **{"num_hidden_layers": 2, "layer_types": ["mamba", "attention"], "position_embedding_type": "nope"},
        **{"mamba_n_heads": 64, "mamba_d_state": 128},
    },
    "GraniteMoeSharedForCausalLM": {**_GRANITE, "shared_intermediate_size": 1024},
    "GraniteMoeSWAForCausalLM": _GRANITE,
    "HYV3ForCausalLM": {"first_k_dense_replace": 1, "qk_norm": True, "route_norm": True},
    "Lfm2ForCausalLM": {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"], "hidden_size": 2048},
    "Lfm2MoeForCausalLM": {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]},
    "LagunaForCausalLM": {"num_hidden_layers": 2, "layer_types": ["full_attention", "sliding_attention"]},
    "LlamaForCausalLM": _LLAMA,
    "LlamaModel": _LLAMA,
    "MiniMaxM2ForCausalLM": {"scoring_func": "sigmoid", "use_routing_bias": True, "rotary_dim": 128},
    "NemotronForCausalLM": _GQA,
    "Qwen2ForCausalLM": _QWEN2,
    "Qwen2Model": _QWEN2,
    "Qwen3ForCausalLM": _GQA,
    "Qwen3MoeForCausalLM": {**_FREE_HEADS, "norm_topk_prob": True},
    "Zamba2ForCausalLM": {"hidden_size": 2048, "n_mamba_heads": 64},
    "RobertaModel": {"position_embedding_type": "absolute"},
    "XLMRobertaModel": {"position_embedding_type": "absolute"},
    # One label makes it a cross-encoder, which has the most tasks.
    "BertForSequenceClassification": {"num_labels": 1},
    "LlavaForConditionalGeneration": {"text_config": {"model_type": "llama", **_GQA}},
    "Qwen2_5_VLForConditionalGeneration": {
        "text_config": {
            **{"hidden_size": 2048, "num_attention_heads": 16, "num_key_value_heads": 4},
            "rope_scaling": {"rope_type": "default", "mrope_section": [16, 24, 24]},
        },
    },
    "Qwen3VLForConditionalGeneration": {
        "text_config": {
            **_GQA,
            "rope_scaling": {"rope_type": "default", "mrope_section": [24, 20, 20], "mrope_interleaved": True},
        },
    },
}
"""Settings for a miniature that is named by its architecture.

A class's defaults often switch off what its released models use, such as grouped KV heads or rope scaling. Released
checkpoints also have some keys that vLLM reads and Transformers does not write, such as `topk_method`.
"""

_WHISPER_SIZES = {"layers": 2, "attention_heads": 4, "ffn_dim": 384}
# vLLM's window for these has one token more than Transformers' has. That is on purpose: the models were trained so.
_COHERE_WINDOW = {"reference_overrides": lambda values: {"sliding_window": values["sliding_window"] + 1}}
_QWEN_VISION = {"depth": 2, "num_heads": 2, "hidden_size": 128, "intermediate_size": 384}
_QWEN_TOKENS = {
    "image_token_id": special_id("<|image_pad|>"),
    "video_token_id": special_id("<|video_pad|>"),
    "vision_start_token_id": special_id("<|vision_start|>"),
    "vision_end_token_id": special_id("<|vision_end|>"),
}

_AFTER_SHRINKING: dict[str, Arguments] = {
    # vLLM has a norm in the dense layers that Transformers does not save.
    "AXK1ForCausalLM": {"first_k_dense_replace": 0},
    "Cohere2ForCausalLM": _COHERE_WINDOW,
    "Cohere2MoeForCausalLM": _COHERE_WINDOW,
    "FalconForCausalLM": {"ffn_hidden_size": None},
    # Transformers normalises over all groups at once, where the released model and vLLM normalise each group.
    "Mamba2ForCausalLM": {"n_groups": 1},
    "MiMoV2FlashForCausalLM": {
        **{"hybrid_layer_pattern": [0, 1, 0, 0], "moe_layer_freq": [0, 1, 1, 1], "add_swa_attention_sink_bias": True},
        **{"swa_num_attention_heads": 32, "swa_num_key_value_heads": 4, "swa_head_dim": 192, "swa_v_head_dim": 128},
        **{"sliding_window_size": 32, "layernorm_epsilon": 1e-5, "rms_norm_eps": 1e-5, "partial_rotary_factor": 0.334},
    },
    "DbrxForCausalLM": {"n_heads": 4, "d_model": 512, "ffn_config": {"ffn_hidden_size": 128, "hidden_size": 512}},
    "Ernie4_5_MoeForCausalLM": {"num_hidden_layers": 3, "moe_layer_start_index": 1, "moe_layer_end_index": 2},
    "Gemma3nForCausalLM": {
        # The last two layers use the KV caches of the first two.
        **{
            "num_hidden_layers": 4,
            "num_kv_shared_layers": 2,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
        },
        **{"intermediate_size": [384] * 4, "activation_sparsity_pattern": [0.95, 0.0, 0.0, 0.0]},
    },
    "Gemma4ForCausalLM": {"per_layer_config": {"1": {"head_dim": 512}, "2": {"head_dim": 512}}},
    # vLLM gives every second layer the window, whatever the configuration says.
    "GptOssForCausalLM": {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]},
    "HYV3ForCausalLM": {"expert_hidden_dim": 128},
    "JambaForCausalLM": {
        "num_hidden_layers": 3,
        "attn_layer_period": 3,
        "attn_layer_offset": 2,
        "use_mamba_kernels": False,
    },
    "Lfm2ForCausalLM": {
        "block_auto_adjust_ff_dim": False,
        "full_attn_idxs": None,
        **dict.fromkeys(("block_dim", "conv_dim"), itemgetter("hidden_size")),
    },
    # vLLM tunes the temperature only in contexts that are longer than a miniature's.
    "Llama4ForCausalLM": {"moe_layers": None, "interleave_moe_layer_step": 2, "attn_temperature_tuning": False},
    "MambaForCausalLM": {"intermediate_size": 512},
    "FalconMambaForCausalLM": {"intermediate_size": 512},
    "Zamba2ForCausalLM": {
        "use_mamba_kernels": False,
        **dict.fromkeys(("attention_hidden_size", "attention_head_dim", "kv_channels", "num_query_groups")),
        **dict.fromkeys(("mamba_headdim", "hybrid_layer_ids")),
    },
    "Qwen2_5_VLForConditionalGeneration": {
        **_QWEN_TOKENS,
        "vision_config": {**_QWEN_VISION, "fullatt_block_indexes": [1]},
    },
    "Qwen3VLForConditionalGeneration": {
        **_QWEN_TOKENS,
        "vision_config": {**_QWEN_VISION, "deepstack_visual_indexes": [0]},
    },
    "LlavaForConditionalGeneration": {
        "image_token_index": special_id("<|image_pad|>"),
        "vision_config": {
            **{"hidden_size": 128, "intermediate_size": 384, "num_attention_heads": 2},
            **{"num_hidden_layers": 3, "image_size": 112},
        },
    },
    "WhisperForConditionalGeneration": {
        **{f"{half}_{name}": value for half in ("encoder", "decoder") for name, value in _WHISPER_SIZES.items()},
        **{**SPECIAL_IDS, "d_model": 256, "num_hidden_layers": 2, "vocab_size": VOCABULARY_SIZE},
        **{
            "decoder_start_token_id": special_id("<|startoftranscript|>"),
            "suppress_tokens": None,
            "begin_suppress_tokens": [],
        },
    },
}
"""Values that the general rule cannot work out. They apply to the miniature of a real model's configuration too.

None removes a value, so that the configuration's class works it out again from the others. A function computes
a value from the others. The reference, which is the model in Transformers, gets the `reference_overrides` too.
"""


def adjust(architecture: str, values: Arguments) -> None:
    """Change the shrunk configuration `values` as this architecture needs."""
    _update(values, _AFTER_SHRINKING.get(architecture, {}))


def _update(values: Arguments, changes: dict[str, Any]) -> None:
    for name, value in changes.items():
        if name.endswith("_config") and name != "per_layer_config":
            _update(values[name], value)
        elif value is None:
            values.pop(name, None)
        else:
            values[name] = value(values) if callable(value) else value
