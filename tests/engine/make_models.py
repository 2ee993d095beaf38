"""Makes the tests' small models from the default ones. Runs in the engine's interpreter."""

import json
import shutil
import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download, snapshot_download
from transformers import AutoModelForCausalLM, MixtralConfig

OUT = Path(sys.argv[1])
SMALL_VOCABULARY = 4096
"""With two layers, most of an engine's time would go to the logits of all 49,152 tokens."""


def download(name):
    commit = Path(hf_hub_download(name, "config.json")).parent.name  # As the harness finds it.
    return Path(snapshot_download(name, revision=commit, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def save(model, name, source):
    model.save_pretrained(OUT / name)
    for file in source.glob("tokenizer*.json"):
        shutil.copyfile(file, OUT / name / file.name)


def write_json(original, target, **changes):
    target.write_text(json.dumps(json.loads(original.read_text()) | changes))


def keep_first_tokens(path):
    """The tokens are in the order in which they were learnt, so the first ones are a tokenizer of their own."""
    model = json.loads(path.read_text())["model"]
    vocabulary = {token: number for token, number in model["vocab"].items() if number < SMALL_VOCABULARY}
    merges = [merge for merge in model["merges"] if {*merge.split(" "), merge.replace(" ", "")} <= vocabulary.keys()]
    write_json(path, path, model=model | {"vocab": vocabulary, "merges": merges})


source = download("HuggingFaceTB/SmolLM2-135M-Instruct")
torch.manual_seed(0)
shape = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 2}
experts = MixtralConfig(vocab_size=49152, num_hidden_layers=1, num_local_experts=4, **shape)
save(AutoModelForCausalLM.from_config(experts).to(torch.bfloat16), "experts", source)

two_layers = AutoModelForCausalLM.from_pretrained(source, num_hidden_layers=2)
save(two_layers, "whole_vocabulary", source)
save(two_layers, "window", source)
two_layers.resize_token_embeddings(SMALL_VOCABULARY)
save(two_layers, "small", source)
keep_first_tokens(OUT / "small/tokenizer.json")
# Mistral is Llama with a sliding window, and its weights have the same names.
mistral = {"architectures": ["MistralForCausalLM"], "model_type": "mistral", "sliding_window": 1024}
configs = {
    "whole_vocabulary": {},
    "window": mistral | {"max_position_embeddings": 32768},
    "small": {"vocab_size": SMALL_VOCABULARY},
}
for name, changes in configs.items():
    # Transformers 5 writes the rotary settings in a form that the oldest engine's Transformers 4 does not read.
    write_json(source / "config.json", OUT / name / "config.json", num_hidden_layers=2, **changes)

# The default model for images, with each picture as one tile instead of five.
source = download("HuggingFaceTB/SmolVLM-256M-Instruct")
shutil.copytree(source, OUT / "one_tile", dirs_exist_ok=True)
processor = "preprocessor_config.json"
write_json(source / processor, OUT / "one_tile" / processor, do_image_splitting=False, size={"longest_edge": 512})
