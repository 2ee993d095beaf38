"""Decides whether the output is right. docs/how-it-works.md has the measurements behind the tolerances.

Comparing texts does not work, since healthy runs part at near-ties. So the reference scores the engine's own tokens,
and each must be close to the reference's best, with logprobs close to the reference's.
"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness.matrix.settings import Judge
from harness.results.record import Cause, Judgement, Token, WrongRequest

Bounds = dict[str, float]
_NAMES = ("max_gap", "max_request_gap", "max_logprob_error", "mean_logprob_error")
TOLERANCES: dict[str, Bounds] = {
    kind: dict(zip(_NAMES, values, strict=True))
    for kind, values in {
        "float32": (0.05, 0.1, 0.1, 0.02),
        "float16": (0.15, 0.3, 0.3, 0.04),
        "bfloat16": (0.75, 1.5, 1.5, 0.2),
        "quantised": (3.0, 6.0, 6.0, 0.8),
    }.items()
}
LOGIT_SIZE = 20
"""The tolerances suit best logits up to this size. Rounding grows with larger ones, and so do the tolerances."""
_MEANINGS = {
    "max_gap": "a token is {:.3g} nats below the reference's best",
    "max_request_gap": "a request's tokens are {:.3g} nats below the reference's best in all",
    "max_logprob_error": "a logprob is {:.3g} nats from the reference's",
    "mean_logprob_error": "the logprobs are {:.3g} nats from the reference's on average",
}


@dataclass(frozen=True)
class Sample:
    """One request with what the engine made of it."""

    step: str
    prompt: list[int]
    tokens: list[int]
    logprobs: list[dict[int, float]]
    """For each token, the engine's best few. Empty where they were not asked for."""

    def question(self) -> dict[str, Any]:
        """What the reference must score."""
        rows = self.logprobs or [{} for _ in self.tokens]
        asked = [sorted({token, *row}) for token, row in zip(self.tokens, rows, strict=True)]
        return {"prompt": self.prompt, "tokens": self.tokens, "asked": asked}


class Malformed(Exception):
    """The output is wrong on its face."""

    def __init__(self, step: str, problem: str) -> None:
        super().__init__(problem)
        self.step = step
        self.cause = Cause(type="WrongOutput", message=f"{step}: {problem}", phase="generate")


def samples(result: dict[str, Any]) -> list[Sample]:
    """Check count, length and finiteness. Raises `Malformed`."""
    found = []
    for call in result["calls"]:
        step, requests, outputs = call["step"], call["requests"], call["outputs"]
        if len(outputs) != len(requests):
            raise Malformed(step, f"{len(requests)} requests gave {len(outputs)} outputs")
        for request, output in zip(requests, outputs, strict=True):
            if output["prompt"] != request["prompt"] or len(output["completions"]) != 1:
                raise Malformed(step, "an output is not one completion of its own request's prompt")
            completion = output["completions"][0]
            sample = Sample(step, request["prompt"], completion["tokens"], list(map(dict, completion["logprobs"])))
            for problem in _flaws(sample, request["new_tokens"], result):
                raise Malformed(step, problem)
            found.append(sample)
    return found


def _flaws(sample: Sample, new_tokens: int, result: dict[str, Any]) -> Iterator[str]:
    if len(sample.tokens) != new_tokens:
        yield f"a prompt of {len(sample.prompt)} tokens gave {len(sample.tokens)} new tokens, not {new_tokens}"
    if result["logprobs"] is not None and len(sample.logprobs) != len(sample.tokens):
        yield f"{len(sample.tokens)} tokens came with {len(sample.logprobs)} logprobs"
    for token in (*sample.tokens, *(token for row in sample.logprobs for token in row)):
        if not 0 <= token < result["vocabulary"]:
            yield f"the token id {token} is outside the vocabulary"
    for token, row in zip(sample.tokens, sample.logprobs, strict=False):
        if token not in row or len(row) < (result["logprobs"] or 0):
            yield "a generated token came without its logprobs"
        if not all(map(math.isfinite, row.values())):
            yield f"a logprob is not finite: {list(row.values())}"
        if row[token] < max(row.values()) - 1e-3:
            yield "greedy decoding chose a token that the engine's own logprobs do not put first"


def bounds(settings: dict[str, Any], judge: Judge, scores: Sequence[dict[str, Any]]) -> tuple[Bounds, list[str]]:
    """The tolerances for an engine, and each way in which they are looser than the defaults."""
    dtype = settings["dtype"] if settings["dtype"] in TOLERANCES else "bfloat16"
    quantised = settings.get("quantization") or settings["kv_cache_dtype"] not in ("auto", settings["dtype"])
    scale = max(1, statistics.fmean([score.get("logit_size", 0) for score in scores] or [0]) / LOGIT_SIZE)
    defaults = {
        name: round(scale * value, 3) for name, value in TOLERANCES["quantised" if quantised else dtype].items()
    }
    given = judge.model_dump(include=set(_NAMES), exclude_none=True)
    weaker = ["quantised, so the tolerances are wide"] if quantised else []
    if looser := [name for name, value in given.items() if value > defaults[name]]:
        weaker.append(f"the matrix loosens {', '.join(looser)}")
    return defaults | given, weaker


def weigh(
    found: Sequence[Sample], scores: Sequence[dict[str, Any]], limits: Bounds, reference: str
) -> tuple[Judgement, Cause | None]:
    """Hold every token against the reference's scores."""
    worst: dict[str, Bounds] = defaultdict(lambda: dict.fromkeys(_NAMES, 0.0))
    errors: dict[str, list[float]] = defaultdict(list)
    shown: dict[str, tuple[float, WrongRequest]] = {}
    for sample, score in zip(found, scores, strict=True):
        tokens = []
        for position, (token, scored) in enumerate(zip(sample.tokens, score["positions"], strict=True)):
            true = dict(scored["logprobs"])
            row = sample.logprobs[position] if sample.logprobs else {}
            off = [abs(logprob - true[each]) for each, logprob in row.items() if each in true]
            errors[sample.step] += off
            gap, error = scored["best"] - true[token], max(off, default=None)
            wrong = gap > limits["max_gap"] or (error or 0) > limits["max_logprob_error"]
            tokens.append(
                Token(text=scored["text"], best=scored["best_text"], gap=gap, logprob_error=error, wrong=wrong)
            )
        gaps = [token.gap or 0 for token in tokens]
        own = {
            "max_gap": max(gaps),
            "max_request_gap": sum(gaps),
            "max_logprob_error": max(token.logprob_error or 0 for token in tokens),
        }
        worst[sample.step] |= {name: max(value, worst[sample.step][name]) for name, value in own.items()}
        badness = max(value / limits[name] for name, value in own.items())
        if sample.step not in shown or badness > shown[sample.step][0]:
            request = WrongRequest(
                step=sample.step, prompt_tokens=len(sample.prompt), prompt_end=score["prompt_end"], tokens=tokens
            )
            shown[sample.step] = badness, request
    for step, values in errors.items():
        worst[step]["mean_logprob_error"] = statistics.fmean(values or [0])

    names = _NAMES if any(errors.values()) else _NAMES[:2]
    breaches = [(step, name) for step in worst for name in names if worst[step][name] > limits[name]]
    judgement = Judgement(
        reference=reference,
        requests=len(found),
        tokens=sum(len(sample.tokens) for sample in found),
        measured={name: round(max(step[name] for step in worst.values()), 4) for name in names},
        tolerances={name: limits[name] for name in names},
        wrong_steps=list(dict.fromkeys(step for step, _ in breaches)),
    )
    if not breaches:
        return judgement, None
    step, name = breaches[0]
    judgement.wrong = shown[step][1]
    message = f"{step}: {_MEANINGS[name].format(worst[step][name])}, and the limit is {limits[name]:g}"
    return judgement, Cause(type="WrongOutput", message=message, phase="generate")
