"""Sends prompts as embeddings: alone, beside prompts of tokens, split into chunks, and after a prompt of equal length.

The first argument of `engine.generate` names a step, under which a failure is reported. `prompts.cut(m, n)` is a
request with m prompt tokens and n new tokens. `prompts.short(n)` has a short prompt, and `prompts.long()` one that
needs two forward passes.
"""

from __future__ import annotations

from dataclasses import replace

from harness import Embeddings, Engine, Request, Transcript

ALONE = "embeddings alone"
MIXED = "embeddings beside tokens"
CACHED = "other embeddings of the same length"


def run(engine: Engine, seed: int) -> Transcript:
    prompts = engine.prompts(seed + 10)
    embeddings = Embeddings(engine.model.folder, engine.model.trust_remote_code, engine.configuration.dtype)
    embeddings.as_tensor([0])  # If the model has none to give, this raises before any request is sent.

    def embedded(request: Request) -> Request:
        return replace(request, embeddings=embeddings)

    engine.generate(ALONE, [embedded(prompts.short(8))])
    engine.generate(MIXED, [prompts.short(12), embedded(prompts.short(12)), embedded(prompts.long()), prompts.short(4)])
    # Such prompts have no token ids. A prefix cache that looked only at those would take one for the other.
    length = 2 * (engine.configuration.block_size or 16) + 2
    first = embedded(prompts.cut(length, 4))
    for request in (first, embedded(prompts.cut(length, 4)), first):
        engine.generate(CACHED, [request])
    return engine.transcript
