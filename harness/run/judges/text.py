"""The judge of the `text` workload."""

from __future__ import annotations

from harness.child.protocol.engine import TextOptions
from harness.child.workloads.text import Generated
from harness.matrix.settings import Settings
from harness.results.record import Cause, Judgement
from harness.run.failure import NoVerdict
from harness.run.findings import Findings
from harness.run.judges import acceptance, coverage, tokens, tolerances
from harness.run.judges.protocol import Trial, Workload
from harness.run.judges.samples import Malformed, samples


class Text(Workload):
    name = "text"
    requests = "text"
    output = Generated

    def is_called_for(self, settings: Settings) -> bool:
        return True

    def options(self, settings: Settings) -> TextOptions:
        return TextOptions(preempt=settings.prove.preemption)

    def judge(self, output: Generated, trial: Trial) -> Findings:
        return _judge_tokens(output, trial) | acceptance.judge(output, trial) | coverage.judge(output, trial)


def _judge_tokens(generated: Generated, trial: Trial) -> Findings:
    try:
        found = samples(generated)
        scored = trial.reference([sample.question() for sample in found])
    except Malformed as malformed:
        cause = Cause(type="WrongOutput", message=str(malformed), phase="generate", step=malformed.step)
        return Findings(wrong=cause, judgement=Judgement(reference="none needed", wrong_steps=[malformed.step]))
    except NoVerdict as none:
        return Findings(unjudged=none.failure)
    limits, looser = tolerances.bounds(tolerances.precision_of(trial), trial.settings.judge, scored.scores)
    judgement, wrong = tokens.weigh(found, scored.scores, limits, scored.reference)
    weaker = [*scored.weaker, *looser]
    if generated.logprobs is None:
        weaker.insert(0, "this vLLM does not draft with logprobs on, so only the gaps were judged")
    judgement.weaker = "; ".join(weaker) or None
    return Findings(wrong=wrong, judgement=judgement) | scored.findings
