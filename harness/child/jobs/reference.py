"""The default reference: Transformers in float32 on the host. It stays loaded between questions."""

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
        cannot = _why_not(job.model, config)
    except ValueError as error:  # What Transformers raises for an architecture that it does not know.
        cannot = str(error).splitlines()[0]
    if cannot:
        channel.send(ReferenceReady(cannot))
        return
    scorer = functools.cache(lambda: language.Scorer(job))
    pooler = functools.cache(lambda: Pooler(job))
    if not _only_pools(config):
        scorer()  # It loads while the engine builds.
    channel.send(ReferenceReady(cannot_run=None))
    while True:
        asked = channel.receive(Message)
        if isinstance(asked, Questions):
            channel.send(Scores(scorer().scores(asked.questions)))
        elif isinstance(asked, LayerQuestion):
            channel.send(layers.errors(scorer(), asked))
        elif isinstance(asked, PoolingQuestions):
            channel.send(PooledVectors(pooler().vectors(asked)))


def _only_pools(config: Any) -> bool:
    """A model that generates can be run as one that pools too, so this is only a guess at what will be asked."""
    name = (config.architectures or [""])[0]
    return name.endswith(("Model", "Classification", "MaskedLM")) and not name.endswith("LMHeadModel")


def _why_not(path: str, config: Any) -> str | None:
    import psutil

    if getattr(config, "quantization_config", None):
        return "the checkpoint is quantised"
    if not _only_pools(config) and language.model_class(config) is None:
        return f"Transformers has no language model for {config.model_type}"
    files = list(Path(path).glob("*.safetensors")) or list(Path(path).glob("*.bin"))
    needed = 2 * sum(file.stat().st_size for file in files)
    if needed > 0.8 * psutil.virtual_memory().total:
        return f"the model needs {needed / 2**30:.0f} GiB of host memory in float32"
    return None
