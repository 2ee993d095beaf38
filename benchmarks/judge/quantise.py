"""`python quantise.py MODEL FOLDER` writes a Llama as an INT8 checkpoint. It runs in the engine's interpreter."""

import json
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download
from safetensors.torch import load_file, save_file

INT8 = {"num_bits": 8, "type": "int", "symmetric": True}
SCHEME = {
    "targets": ["Linear"],
    "weights": INT8 | {"strategy": "channel", "dynamic": False},
    "input_activations": INT8 | {"strategy": "token", "dynamic": True},
}
QUANTIZATION = {
    "quant_method": "compressed-tensors",
    "format": "int-quantized",
    "config_groups": {"all": SCHEME},
    "ignore": ["lm_head"],
}

if __name__ == "__main__":
    commit = Path(hf_hub_download(sys.argv[1], "config.json")).parent.name
    source = Path(snapshot_download(sys.argv[1], revision=commit, allow_patterns=["*.json", "*.safetensors"]))
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True)
    weights = load_file(source / "model.safetensors")
    for name in [name for name in weights if name.endswith("_proj.weight")]:
        scale = weights[f"{name}_scale"] = weights[name].float().abs().amax(1, keepdim=True) / 127
        weights[name] = (weights[name] / scale).round().char()
    save_file(weights, folder / "model.safetensors")
    for file in source.glob("tokenizer*.json"):
        shutil.copyfile(file, folder / file.name)
    config = json.loads((source / "config.json").read_text()) | {"quantization_config": QUANTIZATION}
    (folder / "config.json").write_text(json.dumps(config))
