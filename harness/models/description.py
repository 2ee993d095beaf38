"""Describes a model for the support tables: its architecture, and its family by the kind of kernels that it needs."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from harness.child.protocol.miniature import RECIPE_FILE

# A model belongs to the first family for which its `config.json` has a key that matches, with a value that is in use.
_FAMILIES = {
    "Images": r"vision_config",
    "Audio": r"num_mel_bins|audio_config",
    "State space and linear attention": r"mamba_\w+|(ssm_)?state_size|linear_conv_kernel_dim|conv_L_cache",
    "Latent attention": r"kv_lora_rank|o_lora_rank",
    "Mixture of experts": r"(moe_)?num_(local_)?experts|n_routed_experts|ffn_config",
    "Sliding window": r"sliding_window",
}
_POOLING = re.compile(r"(?<!LMHead)(?<!ChatGLM)Model$|Classification$|MaskedLM$")


def describe(folder: str) -> dict[str, Any]:
    """The fields of a result's `evidence` about the model in `folder`. There are none if its files do not say."""
    try:
        config = json.loads(Path(folder, "config.json").read_bytes())
        architecture = str(config["architectures"][0])
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    miniature = {"miniature": True} if Path(folder, RECIPE_FILE).exists() else {}
    return {"architecture": architecture, "family": _family(architecture, config), **miniature}


def _family(architecture: str, config: dict[str, Any]) -> str:
    if _POOLING.search(architecture):
        return "Pooling"
    keys = [key for key, value in config.items() if value]
    # Qwen's configurations have a window that is switched off.
    if config.get("use_sliding_window") is False:
        keys = [key for key in keys if key != "sliding_window"]
    return next(
        (name for name, pattern in _FAMILIES.items() if any(re.fullmatch(pattern, key) for key in keys)), "Dense"
    )
