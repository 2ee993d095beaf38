"""Runs the default reference, the trusted model with which vLLM's output is compared: Transformers, float32, the CPU.

This child process loads a model, and answers questions from pytest's process until it is stopped or gets another
model. A question asks for the logprobs of generated tokens, for a pooling model's vectors, or for each layer's error.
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
from ..references import language, layers, parts
from ..references.pooling import Pooler


def run(job: ReferenceJob, channel: Channel) -> None:
    import torch

    torch.set_grad_enabled(False)
    next_job: ReferenceJob | None = job
    while next_job:
        next_job = _answer_questions(next_job, channel)


def _answer_questions(job: ReferenceJob, channel: Channel) -> ReferenceJob | None:
    """Returns the job for the next model, or None if this one cannot be run."""
    try:
        config = language.load_config(job)
        reason = _why_cannot_run(job.weights(), config)
    except ValueError as error:  # Transformers raises this for an architecture that it does not know.
        reason = str(error).splitlines()[0]
    if reason:
        channel.send(ReferenceReady(reason))
        return None
    scorer = functools.cache(lambda: language.Scorer(job))
    pooler = functools.cache(lambda: Pooler(job))
    # This loads the model now, while the engine under test is still being built.
    to_prove = [] if _only_pools(config) else parts.parts_to_prove(scorer().model, scorer().tokenizer)
    channel.send(ReferenceReady(cannot_run=None, parts_to_prove=to_prove))
    while True:
        message = channel.receive(Message)
        if isinstance(message, ReferenceJob):
            return message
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
