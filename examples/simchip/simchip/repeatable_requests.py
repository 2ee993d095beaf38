"""The requests of the `repeatable` workload. This file runs in the engine's interpreter."""

from __future__ import annotations

from typing import Any

from vllm import SamplingParams


def run(engine: Any, options: None) -> list[list[tuple[int, float]]]:
    params = SamplingParams(temperature=0, max_tokens=8, ignore_eos=True, logprobs=0)
    runs = []
    for step in ("first request", "the same again"):
        engine.step(step)
        completion = engine.llm.generate("The capital of France is", params, use_tqdm=False)[0].outputs[0]
        rows = zip(completion.token_ids, completion.logprobs, strict=True)
        runs.append([(token, row[token].logprob) for token, row in rows])
    return runs
