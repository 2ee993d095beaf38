"""Makes a miniature: a model of a few layers with random weights, which uses the same kernels as the real one.

Its name is `miniature:` followed by an architecture, or by a real model whose shape to keep. A quantisation scheme may
follow after a plus sign. `child/miniatures/` has the code that makes it, beside vLLM.
"""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

from harness.child.miniatures.checkpoint import temporary_miniature
from harness.child.protocol.miniature import RECIPE_FILE, SCHEMES, MiniatureJob
from harness.child.protocol.wire import Arguments
from harness.judging.failure import Unavailable
from harness.models.folder import find_in_folder
from harness.models.hub import find_on_hub
from harness.models.protocol import Model, ModelRequest, RunJob

PREFIX = "miniature:"
AUTO = "auto"
"""In place of an architecture, this stands for the one in `BY_TASK` that suits the case's workload."""
BY_TASK = {
    "text": "LlamaForCausalLM",
    "pooling": "BertModel",
    "image": "LlavaForConditionalGeneration",
    "audio": "WhisperForConditionalGeneration",
}
MAX_CONFIG_BYTES = 2**20
MAX_LAYERS = 1000
_NAME = re.compile(rf"{PREFIX}\s*(?P<shape>.*?)(?:\s*\+\s*(?P<scheme>\w+))?", re.IGNORECASE | re.DOTALL)
# A miniature has the shape of a real model, and none of its weights. The last two keys can name code on the hub.
_NOT_A_PART_OF_THE_SHAPE = re.compile(r"quantization_config|compression_config|_.*|\w+_implementation")


def is_miniature(name: str) -> bool:
    return name.lower().startswith(PREFIX)


def make_miniature(request: ModelRequest, run_job: RunJob) -> Model | None:
    """The miniature, or None if the name is not that of one."""
    if not (match := _NAME.fullmatch(request.name.strip())):
        return None
    shape, scheme = match["shape"], (match["scheme"] or "").lower()
    if scheme and scheme not in SCHEMES:
        raise _refusal(request, f"there is no quantisation scheme {scheme}; use one of {', '.join(SCHEMES)}")
    if not shape:
        raise _refusal(request, f"name an architecture or a model, as in {PREFIX}{BY_TASK['text']}")
    shape = BY_TASK[request.task] if shape.lower() == AUTO else shape
    of_config = dataclasses.replace(request, name=shape, needs_weights=False)
    real = find_in_folder(of_config, run_job) or (find_on_hub(of_config, run_job) if "/" in shape else None)
    config = _real_config(request, Path(real.folder)) if real else None
    architecture = config["architectures"][0] if config else shape
    folder = run_job(MiniatureJob(architecture, config, scheme, str(request.cache / "miniatures"))).path
    # A script that reproduces a failure makes this call to get the same miniature on another machine.
    recipe = (temporary_miniature, *json.loads(Path(folder, RECIPE_FILE).read_text()).values())
    name = PREFIX + (real.name if real else shape) + f"+{scheme}" * bool(scheme)
    return Model(folder, name, real.revision if real else None, recipe, is_known_to_vllm=False)


def _real_config(request: ModelRequest, place: Path) -> Arguments:
    """The `config.json` of a real model. Raises `Unavailable` if no miniature can be made from it."""
    file = place / "config.json" if place.is_dir() else place
    try:
        if file.stat().st_size > MAX_CONFIG_BYTES:
            raise _refusal(request, f"{file} is larger than {MAX_CONFIG_BYTES:,} bytes, which no configuration is")
        config = json.loads(file.read_bytes(), object_hook=lambda section: _checked(request, file, section))
    except OSError as error:
        raise _refusal(request, f"cannot read {file}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise _refusal(request, f"{file}:{error.lineno}: this is not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise _refusal(request, f"{file} is not valid JSON: {error}") from None
    names = config.get("architectures") if isinstance(config, dict) else None
    name = names[0] if names and isinstance(names, list) else names
    if not (name and isinstance(name, str)):
        raise _refusal(request, f"{file} does not name its architecture under the key 'architectures'")
    return {**config, "architectures": [name]}


def _checked(request: ModelRequest, file: Path, section: dict[str, Any]) -> dict[str, Any]:
    """One JSON object of a configuration, without the keys that are not about the model's shape."""
    if section.get("auto_map"):
        raise _refusal(
            request,
            f"{file} asks for remote code under the key 'auto_map', and a miniature runs none. "
            "If Transformers has this architecture itself, use a copy of the file without that key",
        )
    for key, value in section.items():
        # Transformers makes lists with an item for each layer, so a huge number would use up the memory.
        if re.fullmatch(r"n(um)?_\w*layers?", key) and isinstance(value, int) and value > MAX_LAYERS:
            raise _refusal(request, f"{file} has {key}: {value}, and the limit is {MAX_LAYERS:,}")
    if section.keys() == {"__float__"}:  # Transformers 5 writes infinity in this way.
        return float(str(section["__float__"]))  # type: ignore[return-value]
    return {key: value for key, value in section.items() if not _NOT_A_PART_OF_THE_SHAPE.fullmatch(key)}


def _refusal(request: ModelRequest, reason: str) -> Unavailable:
    return Unavailable("ModelUnavailable", f"cannot make {request.name}: {reason}", "fetch")
