"""Makes a LoRA adapter with random weights from a model and a seed.

The engine gets the same adapter as the reference, the trusted model with which the engine's output is compared.
`model` is the folder of the base model.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..exceptions import CannotExercise
from ..protocol.miniature import DEQUANTISED

RANK = 8
SCALING = 2
"""`lora_alpha` divided by the rank. It is not 1, so that an engine which ignores it gives wrong output."""
STRENGTH = 0.1
"""The size of the adapter's change relative to the weight. It moves logprobs clearly, without ruining the model."""
# This matches a matrix of a numbered layer's attention or MLP. vLLM fuses some of these and splits others across ranks,
# and has separate LoRA code for each kind.
_ADAPTED = re.compile(r"(.*\.\d+\.(?:\w*attn|\w*attention|\w*mlp|feed_forward|mixer)\.\w+)\.weight")
# The key and gate projections stay as they are, so that a fused layer has both kinds of part. The others are outside
# the language model, or are routers, or are matrices that vLLM's kernels for latent or recurrent layers read directly.
_NOT_ADAPTED = re.compile(
    r"vis(ion|ual)|audio|linear_attn|\.(k_proj|gate_proj|w1|gate|router|\w+_gate|kv_\w+|[xd]t?_proj)$"
)
_SAMPLED_ROWS = 64
"""How many rows of a weight are read to estimate its standard deviation."""


@functools.cache
def adapter_matrices(model: str, seed: int) -> dict[str, tuple[Any, Any]]:
    """The LoRA matrices A and B of each adapted layer, by the layer's name. Its weight changes by `SCALING * B @ A`."""
    import torch

    generator = torch.Generator().manual_seed(seed)
    found = {}
    for name, (outputs, inputs, weight_std) in sorted(_layers(model).items()):
        down = torch.randn(RANK, inputs, generator=generator) / inputs**0.5
        up = torch.randn(outputs, RANK, generator=generator) * STRENGTH * weight_std * (inputs / RANK) ** 0.5 / SCALING
        found[name] = down, up
    return found


def write_adapter(model: str, seed: int, path: str) -> None:
    """Save the adapter in the folder `path`, in the format of the PEFT library."""
    from safetensors.torch import save_file

    layers = adapter_matrices(model, seed)
    tensors = {
        f"base_model.model.{name}.lora_{letter}.weight": matrix
        for name, pair in layers.items()
        for letter, matrix in zip("AB", pair)
    }
    targets = sorted({name.rpartition(".")[2] for name in layers})
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK * SCALING, "target_modules": targets}
    save_file(tensors, Path(path, "adapter_model.safetensors"))
    Path(path, "adapter_config.json").write_text(json.dumps(config))


@functools.cache
def adapter_folder(model: str, seed: int) -> str:
    """A temporary folder with the adapter's files, for vLLM to load."""
    if not _layers(model):
        raise CannotExercise("an adapter needs safetensors with unquantised weights for attention or an MLP")
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    write_adapter(model, seed, folder)
    return folder


@contextlib.contextmanager
def applied(module: Any, matrices: dict[str, tuple[Any, Any]]) -> Iterator[None]:
    """A context within which the layers of this torch module add the adapter's change to their output."""

    def add(down: Any, up: Any, layer: Any, inputs: Any, output: Any) -> Any:
        return output + SCALING * (inputs[0] @ down.T) @ up.T

    layers = [(path, each) for path, each in module.named_modules() if not _NOT_ADAPTED.search(path)]
    with contextlib.ExitStack() as hooks:
        for name, pair in matrices.items():
            # Transformers may give a checkpoint's layers another prefix as it loads them.
            ending = name[re.search(r"\.\d+\.", name).start() :]  # type: ignore[union-attr]
            (layer,) = (each for path, each in layers if path.endswith(ending))
            hooks.enter_context(layer.register_forward_hook(functools.partial(add, *pair)))
        yield


@functools.cache
def _layers(model: str) -> dict[str, tuple[int, int, float]]:
    """For each layer that can be adapted: its output size, its input size, and its weight's standard deviation."""
    from safetensors import safe_open

    layers = {}
    dequantised = Path(model, DEQUANTISED)  # A quantised miniature has its weights in float32 too.
    for file in (dequantised if dequantised.is_dir() else Path(model)).glob("*.safetensors"):
        with safe_open(file, "pt") as weights:
            for match in filter(None, map(_ADAPTED.fullmatch, weights.keys())):
                weight = weights.get_slice(match[0])
                is_matrix = len(weight.get_shape()) == 2 and weight.get_dtype() in ("F32", "F16", "BF16")
                if is_matrix and not _NOT_ADAPTED.search(match[1]):
                    outputs, inputs = weight.get_shape()
                    layers[match[1]] = outputs, inputs, float(weight[:_SAMPLED_ROWS].float().std())
    return layers
