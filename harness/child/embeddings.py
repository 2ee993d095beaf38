"""Turns a prompt's tokens into the embeddings that a user of vLLM's `prompt_embeds` would send."""

from __future__ import annotations

import base64
import functools
import io
from typing import Any

from .exceptions import CannotExercise


@functools.cache
def _embedding_layer(model: str, trust_remote_code: bool) -> Any:
    """Transformers' layer, and not only its weights, because some models scale their embeddings in it."""
    from transformers import AutoModelForCausalLM

    try:
        return AutoModelForCausalLM.from_pretrained(model, trust_remote_code=trust_remote_code).get_input_embeddings()
    except Exception as error:
        raise CannotExercise(f"Transformers cannot load the model's embeddings: {error}") from None


def embed(model: str, trust_remote_code: bool, dtype: str, tokens: list[int]) -> Any:
    import torch

    return _embedding_layer(model, trust_remote_code)(torch.tensor(tokens)).detach().to(getattr(torch, dtype))


def as_base64(tensor: Any) -> str:
    """The form in which the OpenAI server takes a tensor."""
    import torch

    file = io.BytesIO()
    torch.save(tensor, file)
    return base64.b64encode(file.getvalue()).decode()
