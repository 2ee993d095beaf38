"""Turns a miniature's checkpoint into a quantised one, with the compressed-tensors library.

The same weights, dequantised, are saved in a subfolder. Transformers runs those as the reference, which is the model
that the engine's output is compared with. So the loss from quantising the weights needs no tolerance.
"""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path
from typing import Any

from ..protocol.miniature import DEQUANTISED, SCHEMES

_WEIGHTS = "model.safetensors"
# Released checkpoints leave these unquantised: whatever is outside the layers, routers, norms, and the small
# projections of recurrent layers.
_KEPT = re.compile(r"^\D*$|vision|visual|norm|router|gate$|\.(dt_proj|x_proj|in_proj_ba|in_proj_[ab])$")


def quantise(folder: Path, scheme_name: str) -> None:
    import torch
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config, preset_name_to_scheme
    from safetensors.torch import load_file, save_file

    preset, activations = SCHEMES[scheme_name]
    tensors = load_file(folder / _WEIGHTS)
    matrices = [name.removesuffix(".weight") for name, each in tensors.items() if each.ndim == 2 and ".weight" in name]
    names = [name for name in matrices if not _KEPT.search(name)]
    # Transformers keeps all experts of a layer in one tensor, which the library would skip. The file has a matrix for
    # each expert. So the library gets a plain list of the file's matrices.
    layers = torch.nn.ModuleList(torch.nn.Linear(*tensors[f"{name}.weight"].shape[::-1], bias=False) for name in names)
    scheme = preset_name_to_scheme(preset, ["Linear"])
    apply_quantization_config(layers, QuantizationConfig(config_groups={"group_0": scheme}))
    generator = torch.Generator().manual_seed(0)
    exact = {name: each.float() for name, each in tensors.items()}
    for name, layer in zip(names, layers):
        exact[f"{name}.weight"] = _calibrate(layer, tensors.pop(f"{name}.weight"), scheme.weights, generator)

    config = json.loads((folder / "config.json").read_text())
    (folder / DEQUANTISED).mkdir()
    save_file(exact, folder / DEQUANTISED / _WEIGHTS, {"format": "pt"})
    # The reference imitates the rounding of activations, to learn how much error that explains.
    changes = {"dtype": "float32", "torch_dtype": "float32", "quantised_activations": activations}
    (folder / DEQUANTISED / "config.json").write_text(json.dumps(config | changes))
    for file in folder.glob("*processor*"):
        shutil.copy(file, folder / DEQUANTISED)

    compressor = ModelCompressor.from_pretrained_model(layers)
    compressor.compress_model(layers)
    for key, value in layers.state_dict().items():
        number, _, part = key.partition(".")
        tensors[f"{names[int(number)]}.{part}"] = value.contiguous()
    save_file(tensors, folder / _WEIGHTS, {"format": "pt"})
    compressor.quantization_config.ignore = sorted({"lm_head", *matrices} - set(names))
    compressor.update_config(str(folder))


def _calibrate(layer: Any, weight: Any, arguments: Any, generator: Any) -> Any:
    """Give the layer this weight and its scales. Returns the values that the quantised weight stands for."""
    import torch
    from compressed_tensors.quantization.lifecycle.forward import fake_quantize
    from compressed_tensors.quantization.utils import calculate_qparams

    rows, columns = layer.weight_scale.shape
    groups = weight.float().view(rows, columns, -1)
    # Random rows all have about the same largest value. A kernel that took the wrong scale would hardly be wrong.
    groups = groups * (0.3 + 1.3 * torch.rand(rows, columns, 1, generator=generator))
    scale, zero_point = calculate_qparams(groups.amin(-1), groups.amax(-1), arguments)
    # An engine may keep the scales in 16 bits.
    layer.weight.data, layer.weight_scale.data = groups.view_as(weight), scale.bfloat16().float()
    return fake_quantize(layer.weight.data, layer.weight_scale.data, zero_point, arguments)
