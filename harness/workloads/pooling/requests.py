"""Sends one text alone, then a batch of uneven lengths, and then a long text.

The first argument of `engine.pool` is the name under which a failure is reported. `prompts.cut(m, 0).prompt` is m
tokens of prose. The number added to `seed` gives other prompts than other workloads get.
"""

from __future__ import annotations

from typing import Literal

from harness import Engine, ModelInfo, Pooling, Transcript


def run(engine: Engine, seed: int) -> Transcript:
    prompts, decode = engine.prompts(seed + 5), engine.tokenizer().decode
    # Some room is left. A decoded text can encode to more tokens than it came from, and a score adds the query.
    longest = min(prompts.max_length * 3 // 4, 400)
    texts = [decode(prompts.cut(length, 0).prompt) for length in (11, 1, longest // 3, 4, 20, longest)]
    for task in _tasks(engine.model):
        query = texts[0] if task == "score" else ""
        engine.pool(f"{task}, alone", Pooling(task, texts[:1], query))
        engine.pool(f"{task}, uneven batch", Pooling(task, texts[:-1], query))
        engine.pool(f"{task}, long text", Pooling(task, texts[-1:], query))
    return engine.transcript


def _tasks(model: ModelInfo) -> list[Literal["embed", "classify", "score"]]:
    if not any(name.endswith("ForSequenceClassification") for name in model.architectures):
        return ["embed"]
    # A classifier with a single label is a cross-encoder.
    return ["classify", "score"] if model.labels == 1 else ["classify"]
