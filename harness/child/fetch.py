"""Brings a model into the hub's cache and says where it is."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .channel import Channel

_SAFETENSORS = ["*.safetensors"]
_PICKLES = ["*.bin", "*.pt"]
_OTHER_FORMATS = ["*/*", "*.gguf", "*.h5", "*.msgpack", "*.onnx", "*.onnx_data", "*.ot", "*.pth", "*.tflite"]


def run(request: dict[str, Any], channel: Channel) -> None:
    name, revision = request["model"], request["revision"]
    if os.environ.get("VLLM_USE_MODELSCOPE", "").lower() in ("1", "true"):
        import modelscope

        channel.send("result", path=modelscope.snapshot_download(name, revision=revision), revision=revision)
        return
    from huggingface_hub import snapshot_download

    def download(ignored: list[str]) -> Path:
        return Path(snapshot_download(name, revision=revision, ignore_patterns=_OTHER_FORMATS + ignored))

    path = download(_PICKLES if request["weights"] else _PICKLES + _SAFETENSORS)
    revision = path.name
    if request["weights"] and not any(path.glob("*.safetensors")):
        path = download([])
        if not any(file for pattern in _PICKLES for file in path.glob(pattern)):
            raise FileNotFoundError(f"{name} has no weights at revision {revision}, or they could not be downloaded")
    channel.send("result", path=str(path), revision=revision)
