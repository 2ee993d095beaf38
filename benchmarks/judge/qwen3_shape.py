"""Writes a model of the architecture and shape of Qwen3-0.6B, the default on accelerators, with random weights.

It lets the judge be measured on that architecture where the real weights cannot be downloaded. Run it in the engine's
interpreter: `python benchmarks/judge/qwen3_shape.py FOLDER`.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, Qwen3Config

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHAPE = {
    "vocab_size": 151936,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40960,
    "rope_theta": 1000000,
    "tie_word_embeddings": True,
}
LOGIT_SCALE = 8
"""Fresh weights give nearly equal logits, which hide errors. This spreads them about as far as training does."""

out = Path(sys.argv[1])
torch.manual_seed(0)
model = AutoModelForCausalLM.from_config(Qwen3Config(**SHAPE), dtype=torch.bfloat16)
with torch.no_grad():
    for name, weight in model.named_parameters():
        if "norm" in name:  # Fresh norms are all ones, which would hide a kernel that ignores them.
            weight.uniform_(0.5, 1.5)
    model.model.norm.weight *= LOGIT_SCALE
model.save_pretrained(out)

shutil.copyfile(hf_hub_download(TOKENIZER, "tokenizer_config.json"), out / "tokenizer_config.json")
tokenizer = json.loads(Path(hf_hub_download(TOKENIZER, "tokenizer.json")).read_text())
vocabulary = tokenizer["model"]["vocab"]
# The model can choose any of its tokens, so each needs some text.
vocabulary |= {f"<{number}>": number for number in range(len(vocabulary), SHAPE["vocab_size"])}
(out / "tokenizer.json").write_text(json.dumps(tokenizer))
