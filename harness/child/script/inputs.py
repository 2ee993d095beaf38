"""A script's requests, whichever way they are sent."""

from __future__ import annotations

import atexit
import functools
import shutil
import tempfile
from types import SimpleNamespace
from typing import Any

from ..inputs.adapters import write_adapter
from ..inputs.media import SAMPLE_RATE, audio, image_url

ARGUMENTS: dict[str, Any] = {}
SAMPLING: dict[str, Any] = {}
"""Each script has its own of these two."""


def request(prompt: Any, adapter: Any = None, rank: int = 0, stream: bool = False, **sampling: Any) -> Any:
    return SimpleNamespace(prompt=prompt, adapter=adapter, rank=rank, stream=stream, sampling={**SAMPLING, **sampling})


def with_image(number: int, text: str) -> list[Any]:
    return [{"type": "image_url", "image_url": {"url": image_url(number)}}, {"type": "text", "text": text}]


def with_sound(number: int, tokens: list[int]) -> dict[str, Any]:
    heard = {"prompt": "", "multi_modal_data": {"audio": (audio(number), SAMPLE_RATE)}}
    return {"encoder_prompt": heard, "decoder_prompt": {"prompt_token_ids": tokens}}


@functools.cache
def lora(seed: int) -> Any:
    from huggingface_hub import snapshot_download
    from vllm.lora.request import LoRARequest

    model, folder = ARGUMENTS["model"], tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    if not model.startswith("/"):
        model = snapshot_download(model, revision=ARGUMENTS.get("revision"), allow_patterns="*.safetensors")
    write_adapter(model, seed, folder)
    return LoRARequest(f"adapter-{seed}", seed + 1, folder)
