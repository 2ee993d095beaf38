"""Compares each vector of a pooling model with the reference's vector for the same text.

The reference is a trusted model, Transformers in float32. A step is a named batch of texts. `Trial` has the test's
settings and the reference. In the result, `weaker` says why the check was laxer than usual, and `no_proof` says why a
pass would prove nothing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from harness import Findings, PoolingQuestions, Transcript, Trial, coarser_precisions, precision_of

LIMIT_NAME = "max_vector_error"
DEFAULT_VECTOR_LIMITS = {"float32": 0.002, "float16": 0.02, "bfloat16": 0.1, "quantised": 0.25}

Vector = Sequence[float]


def judge_vectors(transcript: Transcript, trial: Trial) -> Findings:
    batches = transcript.pooling_batches
    questions = PoolingQuestions(
        [batch.request for batch in batches], _requested_method(trial), trial.model.pooling_method
    )
    expected = trial.reference.pool(questions)
    errors = {batch.step: _errors(batch.vectors, true) for batch, true in zip(batches, expected)}
    largest = max(map(max, errors.values()))
    precision, fallbacks = _precision(trial, largest)
    limit = trial.settings.judge.max_vector_error or DEFAULT_VECTOR_LIMITS[precision]
    wrong_steps = [step for step in errors if max(errors[step]) > limit]
    judgement = {
        "reference": "transformers float32",
        "weaker": _caveat(precision, limit),
        "requests": sum(map(len, expected)),
        "measured": {LIMIT_NAME: round(largest, 4)} if math.isfinite(largest) else {},
        "tolerances": {LIMIT_NAME: limit},
        "wrong_steps": wrong_steps,
    }
    if wrong_steps:
        step, error = wrong_steps[0], max(errors[wrong_steps[0]])
        details = {"request": errors[step].index(error), "ratio_to_limit": error / limit}
        return Findings(judgement=judgement) | Findings.wrong_output(_message(error, limit), step, **details)
    spreads = [_distance(*pair) for vectors in expected for pair in itertools.combinations(vectors, 2)]
    if spreads and max(spreads) <= 2 * limit:
        return Findings(no_proof="the model gives much the same for every text, so one constant would pass")
    return Findings(judgement=judgement, fallbacks=fallbacks)


def _precision(trial: Trial, error: float) -> tuple[str, tuple[str, ...]]:
    """The precision by which to judge, with a fallback line if it is a coarser one that only the error points to."""
    configured = precision_of(trial)
    if error > DEFAULT_VECTOR_LIMITS[configured] and not trial.settings.judge.max_vector_error:
        for precision, line in coarser_precisions(trial).items():
            if error <= DEFAULT_VECTOR_LIMITS[precision]:
                return precision, (line,)
    return configured, ()


def _requested_method(trial: Trial) -> str | None:
    """The pooling method that the test sets. vLLM 0.11 calls it `pooling_type`."""
    config = trial.settings.engine.get("pooler_config")
    return (config.get("seq_pooling_type") or config.get("pooling_type")) if isinstance(config, dict) else None


def _errors(vectors: Sequence[Vector], expected: Sequence[Vector]) -> list[float]:
    if len(vectors) != len(expected):
        return [math.inf]
    return list(map(_distance, vectors, expected))


def _distance(vector: Vector, expected: Vector) -> float:
    """Infinite for a vector of the wrong length, or with a number that is not finite.

    The distance is relative where the expected vector is longer than 1, because a cross-encoder's scores can be logits.
    """
    if len(vector) != len(expected) or not all(map(math.isfinite, vector)):
        return math.inf
    return math.dist(vector, expected) / max(math.hypot(*expected), 1)


def _message(error: float, limit: float) -> str:
    if math.isinf(error):
        return "a vector is missing, has the wrong length, or has a number that is not finite"
    return f"a vector is {error:.3g} from the reference's, and the limit is {limit:g}"


def _caveat(precision: str, limit: float) -> str | None:
    if limit > DEFAULT_VECTOR_LIMITS[precision]:
        return f"the matrix loosens {LIMIT_NAME}"
    return "quantised, so the tolerances are wide" if precision == "quantised" else None
