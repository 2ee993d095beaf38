"""Brings a model into the hub's cache and says where it is."""

from __future__ import annotations

import contextlib
import importlib
import os
from pathlib import Path

from ..channel import Channel
from ..protocol.helpers import Downloaded, FetchJob

_SAFETENSORS = ["*.safetensors"]
_PICKLES = ["*.bin", "*.pt"]
# A sentence-transformers model says in these how it pools. Without them vLLM takes a default, and says nothing.
_MODULES = ["*_Pooling/*", "*_Dense/*"]
_OTHER_FORMATS = ["*/*", "*.gguf", "*.h5", "*.msgpack", "*.onnx", "*.onnx_data", "*.ot", "*.pth", "*.tflite"]


def run(job: FetchJob, channel: Channel) -> None:
    name, revision = job.model, job.revision
    from_modelscope = os.environ.get("VLLM_USE_MODELSCOPE", "").lower() in ("1", "true")
    hub = importlib.import_module("modelscope" if from_modelscope else "huggingface_hub")
    if not from_modelscope:
        revision = _commit_of(name, revision)

    def download(ignored: list[str]) -> Path:
        return Path(hub.snapshot_download(name, revision=revision, ignore_patterns=_OTHER_FORMATS + ignored))

    path = download(_PICKLES if job.weights else _PICKLES + _SAFETENSORS)
    # Only Hugging Face names the folder after the commit.
    if not from_modelscope:
        revision = path.name
    if job.weights and not any(path.glob("*.safetensors")):
        path = download([])
        if not any(file for pattern in _PICKLES for file in path.glob(pattern)):
            where = f" at revision {revision}" if revision else ""
            raise FileNotFoundError(f"{name} has no weights{where}, or they could not be downloaded")
    if (path / "modules.json").exists():
        hub.snapshot_download(name, revision=revision, allow_patterns=_MODULES)
    channel.send(Downloaded(str(path), revision))


def _commit_of(name: str, revision: str | None) -> str | None:
    """The one that Transformers would load. A mirror's listing may name another, whose files it does not have."""
    from huggingface_hub import errors, hf_hub_download

    with contextlib.suppress(errors.EntryNotFoundError):  # A tokenizer's repository has no such file.
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    return revision
