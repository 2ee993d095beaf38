"""The judge of the `pooling` workload."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from harness.child.protocol.helpers import PoolingQuestions
from harness.child.workloads.pooling import Vectors
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.results.record import Judgement
from harness.run.check import Check
from harness.run.judges import scoring, tolerances
from harness.run.judges.features import Feature
from harness.run.judges.protocol import Trial
from harness.run.references.protocol import TRANSFORMERS

BOUND = "max_vector_error"
TOLERANCES = {"float32": 0.002, "float16": 0.02, "bfloat16": 0.1, tolerances.QUANTISED: 0.25}


class Pooling(Feature):
    name = "pooling"
    requests = "pooling"
    output = Vectors
    task = "pooling"
    model = "sentence-transformers/all-MiniLM-L6-v2"

    def is_called_for(self, settings: Settings) -> bool:
        """By the model, which `task` sees to."""
        return True

    def judge(self, output: Vectors, trial: Trial) -> Findings:
        questions = PoolingQuestions([call.sent for call in output.calls], _asked_method(trial.settings), output.method)
        expected = trial.pool(questions)
        precision = tolerances.precision_of(trial)
        limit = trial.settings.judge.max_vector_error or TOLERANCES[precision]
        worst = {call.step: _worst(call.vectors, true) for call, true in zip(output.calls, expected, strict=True)}
        wrong = [step for step, error in worst.items() if error > limit]
        judgement = Judgement(
            reference=TRANSFORMERS,
            weaker=_weaker(precision, limit),
            requests=sum(map(len, expected)),
            measured={BOUND: round(max(worst.values()), 4)} if math.isfinite(max(worst.values())) else {},
            tolerances={BOUND: limit},
            wrong_steps=wrong,
        )
        if wrong:
            at = list(worst).index(wrong[0])
            check = self._check(output.calls[at].vectors, expected[at], limit)
            return replace(scoring.wrong_in(wrong[0], _complaint(worst[wrong[0]], limit), check), judgement=judgement)
        spread = max(_error(*pair) for vectors in expected for pair in itertools.product(vectors, repeat=2))
        if spread <= 2 * limit:
            return scoring.no_proof("the model gives much the same for every text, so one constant would pass")
        return Findings(judgement=judgement)

    def _check(self, vectors: list[list[float]], expected: list[list[float]], limit: float) -> Check:
        errors = [_worst(vectors[number : number + 1], [true]) for number, true in enumerate(expected)]
        number = errors.index(max(errors))
        return Check(
            "check_vector(results[{}], {}, limit={})",
            (number, [round(each, 5) for each in expected[number]], limit),
            number,
            again=lambda replayed, trial: self.judge(replayed.vectors, trial),
            excess=errors[number] / limit,
        )


def _asked_method(settings: Settings) -> str | None:
    config = settings.engine.get("pooler_config")
    return (config.get("seq_pooling_type") or config.get("pooling_type")) if isinstance(config, dict) else None


def _worst(vectors: Sequence[Sequence[float]], expected: Sequence[Sequence[float]]) -> float:
    """Infinite for vectors of the wrong shape, or with a number that is not finite."""
    if list(map(len, vectors)) != list(map(len, expected)) or not all(map(math.isfinite, itertools.chain(*vectors))):
        return math.inf
    return max(map(_error, vectors, expected))


def _error(vector: Sequence[float], expected: Sequence[float]) -> float:
    """The distance, over the length where that is more than 1: a cross-encoder's scores can be logits."""
    return math.dist(vector, expected) / max(math.hypot(*expected), 1)


def _complaint(error: float, limit: float) -> str:
    if math.isinf(error):
        return "a vector is missing, has the wrong length, or has a number that is not finite"
    return f"a vector is {error:.3g} from the reference's, and the limit is {limit:g}"


def _weaker(precision: str, limit: float) -> str | None:
    if limit > TOLERANCES[precision]:
        return f"the matrix loosens {BOUND}"
    return "quantised, so the tolerances are wide" if precision == tolerances.QUANTISED else None
