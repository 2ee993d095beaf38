"""Runs the default reference, the trusted model with which vLLM's output is compared: Transformers, float32, the CPU.

This child process loads the model once, and then answers questions from pytest's process until it is stopped. A
question asks for the logprobs of generated tokens, for a pooling model's vectors, or for the error of each layer.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from ..channel import Channel
from ..protocol.reference import (
    LayerQuestion,
    PooledVectors,
    PoolingQuestions,
    Questions,
    ReferenceJob,
    ReferenceReady,
    Scores,
)
from ..protocol.wire import Message
from ..references import language, layers
from ..references.pooling import Pooler


def run(job: ReferenceJob, channel: Channel) -> None:
    import torch

    torch.set_grad_enabled(False)
    try:
        config = language.load_config(job)
        reason = _why_cannot_run(job.model, config)
    except ValueError as error:  # Transformers raises this for an architecture that it does not know.
        reason = str(error).splitlines()[0]
    if reason:
        channel.send(ReferenceReady(reason))
        return
    scorer = functools.cache(lambda: language.Scorer(job))
    pooler = functools.cache(lambda: Pooler(job))
    if not _only_pools(config):
        scorer()  # Load the model now, while the engine under test is still being built.
    channel.send(ReferenceReady(cannot_run=None))
    while True:
        message = channel.receive(Message)
        if isinstance(message, Questions):
            channel.send(Scores(scorer().scores(message.questions)))
        elif isinstance(message, LayerQuestion):
            channel.send(layers.errors(scorer(), message))
        elif isinstance(message, PoolingQuestions):
            channel.send(PooledVectors(pooler().vectors(message)))


def _only_pools(config: Any) -> bool:
    """Guess from the architecture's name whether this is a pooling model. A generative model may be used as one too."""
    name = (config.architectures or [""])[0]
    return name.endswith(("Model", "Classification", "MaskedLM")) and not name.endswith("LMHeadModel")


def _why_cannot_run(path: str, config: Any) -> str | None:
    """Why the reference cannot run this model on this host, or None if it can."""
    import psutil

    if getattr(config, "quantization_config", None):
        return "the checkpoint is quantised"
    if not _only_pools(config) and language.model_class(config) is None:
        return f"Transformers has no language model for {config.model_type}"
    files = list(Path(path).glob("*.safetensors")) or list(Path(path).glob("*.bin"))
    # Most checkpoints have 16-bit weights, which double in size in float32.
    needed = 2 * sum(file.stat().st_size for file in files)
    if needed > 0.8 * psutil.virtual_memory().total:
        return f"the model needs {needed / 2**30:.0f} GiB of host memory in float32"
    return None
