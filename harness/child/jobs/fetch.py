"""Downloads a model into the hub's cache, and reports its folder to pytest's process over `channel`."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
from pathlib import Path

from ..channel import Channel
from ..protocol.fetch import FetchJob, ModelFolder

SAFETENSORS = ["*.safetensors"]
PICKLED_WEIGHTS = ["*.bin", "*.pt"]
# A sentence-transformers model says in these folders how it pools. Without them vLLM silently takes a default.
POOLING_MODULES = ["*_Pooling/*", "*_Dense/*"]
# These are never downloaded, except that `POOLING_MODULES` is fetched separately. `*/*` is every subfolder.
OTHER_FORMATS = ["*/*", "*.gguf", "*.h5", "*.msgpack", "*.onnx", "*.onnx_data", "*.ot", "*.pth", "*.tflite"]


def run(job: FetchJob, channel: Channel) -> None:
    folder = download_model(job.model, job.revision, job.weights)
    # Only Hugging Face names the folder after the commit.
    channel.send(ModelFolder(folder, job.revision if _uses_modelscope() else Path(folder).name))


@functools.cache
def download_model(name: str, revision: str | None, with_weights: bool) -> str:
    """Returns the model's folder. Pickled weights are downloaded only if the model has no safetensors."""
    hub = importlib.import_module("modelscope" if _uses_modelscope() else "huggingface_hub")
    revision = revision if _uses_modelscope() else _commit_of(name, revision)

    def download(ignored: list[str]) -> Path:
        return Path(hub.snapshot_download(name, revision=revision, ignore_patterns=OTHER_FORMATS + ignored))

    path = download(PICKLED_WEIGHTS if with_weights else PICKLED_WEIGHTS + SAFETENSORS)
    revision = revision if _uses_modelscope() else path.name
    if with_weights and not any(path.glob("*.safetensors")):
        path = download([])
        if not any(file for pattern in PICKLED_WEIGHTS for file in path.glob(pattern)):
            where = f" at revision {revision}" if revision else ""
            raise FileNotFoundError(f"{name} has no weights{where}, or they could not be downloaded")
    if (path / "modules.json").exists():
        hub.snapshot_download(name, revision=revision, allow_patterns=POOLING_MODULES)
    return str(path)


def _uses_modelscope() -> bool:
    return os.environ.get("VLLM_USE_MODELSCOPE", "").lower() in ("1", "true")


def _commit_of(name: str, revision: str | None) -> str | None:
    """The commit that Transformers would load. A mirror's listing may name another one, whose files it lacks."""
    from huggingface_hub import errors, hf_hub_download

    # A repository that has only a tokenizer has no config.json.
    with contextlib.suppress(errors.EntryNotFoundError):
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    return revision
