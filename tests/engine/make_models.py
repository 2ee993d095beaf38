"""Makes the tests' small models from the default one. Runs in the engine's interpreter."""

import json
import shutil
import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download, snapshot_download
from transformers import AutoModelForCausalLM, MixtralConfig

DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"
commit = Path(hf_hub_download(DEFAULT, "config.json")).parent.name  # As the harness finds it.
source = Path(snapshot_download(DEFAULT, revision=commit, allow_patterns=["*.json", "*.safetensors"]))
torch.manual_seed(0)
shape = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 2}
experts = MixtralConfig(vocab_size=49152, num_hidden_layers=1, num_local_experts=4, **shape)
models = {
    "small": AutoModelForCausalLM.from_pretrained(source, num_hidden_layers=2),
    "experts": AutoModelForCausalLM.from_config(experts).to(torch.bfloat16),
}
for name, model in models.items():
    folder = Path(sys.argv[1], name)
    model.save_pretrained(folder)
    for file in source.glob("tokenizer*.json"):
        shutil.copyfile(file, folder / file.name)
# Transformers 5 writes the rotary settings in a form that the oldest engine's Transformers 4 does not read.
config = (source / "config.json").read_text().replace('"num_hidden_layers": 30', '"num_hidden_layers": 2')
Path(sys.argv[1], "small", "config.json").write_text(config)
# Mistral is Llama with a sliding window, and its weights have the same names.
shutil.copytree(Path(sys.argv[1], "small"), Path(sys.argv[1], "window"), dirs_exist_ok=True)
window = {"architectures": ["MistralForCausalLM"], "model_type": "mistral", "sliding_window": 1024}
window_config = json.loads(config) | window | {"max_position_embeddings": 32768}
Path(sys.argv[1], "window", "config.json").write_text(json.dumps(window_config))
