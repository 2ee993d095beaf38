"""Writes a miniature as an ordinary Hugging Face model folder.

A script that reproduces a failure has a copy of this code, so that it makes the same miniature on another machine.
"""

from __future__ import annotations

import atexit
import copy
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..exceptions import NoMiniature
from ..protocol.miniature import RECIPE_FILE
from ..protocol.wire import Arguments
from .processors import PROCESSORS
from .quantise import quantise
from .tokenizer import VOCABULARY_SIZE, make_tokenizer, unprintable_ids
from .weights import set_weights

MAX_PARAMETERS = 95_000_000
"""In bfloat16, this many weights take just under 200 MB."""
_SCRIPTS_FOLDER = "MINIATURES_OF_THIS_SCRIPT"
"""The environment variable through which all processes of a script use the same folder."""


def write_checkpoint(folder: Path, architecture: str, config: Arguments, scheme: str) -> None:
    """`config` is the miniature's own configuration. `scheme` names a quantisation, or is empty."""
    import torch
    import transformers

    model_class = getattr(transformers, architecture)

    def new_model() -> Any:
        return model_class(model_class.config_class(**copy.deepcopy(config)))

    with torch.device("meta"):
        count = new_model().num_parameters()
    if count > MAX_PARAMETERS:
        raise NoMiniature(f"even shrunk it has {count:,} weights, and a miniature may have {MAX_PARAMETERS:,}")
    torch.manual_seed(0)
    model, tokenizer = new_model().float().eval().requires_grad_(False), make_tokenizer()
    set_weights(model, _sample_run(model), unprintable_ids(tokenizer))
    model.bfloat16().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if architecture in PROCESSORS:
        PROCESSORS[architecture](model.config, tokenizer).save_pretrained(folder)
    if architecture == "LlavaForConditionalGeneration":
        _name_clip_as_released(folder / "model.safetensors")
    if not model.can_generate() and architecture.endswith("Model"):
        _declare_pooling(folder, model)
    if scheme:
        quantise(folder, scheme)
    (folder / RECIPE_FILE).write_text(json.dumps({"architecture": architecture, "config": config, "scheme": scheme}))


def temporary_miniature(*recipe: Any) -> str:
    """The folder of a miniature that lasts as long as this process. `recipe` is passed to `write_checkpoint`."""
    if _SCRIPTS_FOLDER not in os.environ:
        os.environ[_SCRIPTS_FOLDER] = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, os.environ[_SCRIPTS_FOLDER])
    folder = Path(os.environ[_SCRIPTS_FOLDER], str(zlib.crc32(json.dumps(recipe).encode())))
    if not folder.exists():
        write_checkpoint(folder, *recipe)
    return str(folder)


def _name_clip_as_released(file: Path) -> None:
    """Transformers 5 saves the vision tower without a prefix that released checkpoints have, and that vLLM needs."""
    from safetensors.torch import load_file, save_file

    released = re.compile(r"(?<=vision_tower\.)(?!vision_model)")
    save_file({released.sub("vision_model.", name): each for name, each in load_file(file).items()}, file)


def _declare_pooling(folder: Path, model: Any) -> None:
    """Write the files of sentence-transformers, from which vLLM learns that this is an embedding model."""
    is_causal = any(getattr(module, "is_causal", False) for module in model.modules())
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in paths.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / paths["Pooling"]).mkdir()
    method = "pooling_mode_lasttoken" if is_causal else "pooling_mode_mean_tokens"
    (folder / paths["Pooling"] / "config.json").write_text(json.dumps({method: True}))


def _sample_run(model: Any) -> Callable[[], Any]:
    """A function that runs the model on some random tokens."""
    import torch

    ids = torch.randint(VOCABULARY_SIZE // 2, VOCABULARY_SIZE, (1, 64), generator=torch.Generator().manual_seed(0))
    if model.config.is_encoder_decoder:
        sound = torch.randn(1, model.config.num_mel_bins, 2 * model.config.max_source_positions)
        return lambda: model(sound, decoder_input_ids=ids, use_cache=False)
    return lambda: model(ids, use_cache=False)
