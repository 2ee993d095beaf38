"""The `pooling` workload: embeddings, class scores or cross-encoder scores, whichever the model gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from ..protocol.actions import Pool
from ..protocol.requests import Pooling
from .engine import Engine

ALONE = "alone"
BATCH = "uneven batch"
FULL = "long text"


@dataclass(frozen=True)
class Pooled:
    step: str
    sent: Pooling
    vectors: list[list[float]]


@dataclass(frozen=True)
class Vectors:
    calls: list[Pooled]
    method: str | None
    """How vLLM chose to pool. The reference follows it only for a model that does not say."""


def run(engine: Engine, seed: int) -> Vectors:
    prompts, decode = engine.prompts(seed + 5), engine.tokenizer().decode
    # Text can come to more tokens than it was decoded from, and a pair has the query too.
    longest = min(prompts.context * 3 // 4, 400)
    texts = [decode(prompts.cut(length, 0).prompt) for length in (11, 1, longest // 3, 4, 20, longest)]
    query = texts[0]
    calls = []
    for task in _tasks(engine.model_config.hf_config):
        for name, batch in ((ALONE, texts[:1]), (BATCH, texts[:-1]), (FULL, texts[-1:])):
            step, sent = f"{task}, {name}", Pooling(task, batch, query if task == "score" else "")
            calls.append(Pooled(step, sent, engine.perform(Pool(step, sent))))
    return Vectors(calls, method_of(engine))


def method_of(engine: Engine) -> str | None:
    pooler = engine.model_config.pooler_config
    # The second is its name in vLLM 0.11.
    method: str | None = getattr(pooler, "seq_pooling_type", None) or pooler.pooling_type
    return method


def _tasks(config: Any) -> list[Literal["embed", "classify", "score"]]:
    if not any(name.endswith("ForSequenceClassification") for name in config.architectures):
        return ["embed"]
    return ["classify", "score"] if config.num_labels == 1 else ["classify"]
