"""The judge of what only the OpenAI server does. It runs with `text`."""

from __future__ import annotations

from harness.child.workloads import serving
from harness.child.workloads.serving import Served
from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.run.check import Check
from harness.run.judges import scoring
from harness.run.judges.features import Feature
from harness.run.judges.protocol import Trial


class Serving(Feature):
    name = "serving"
    requests = "serving"
    output = Served

    def is_called_for(self, settings: Settings) -> bool:
        return settings.entrypoint == "server" and "text" in (settings.workload.run or ["text"])

    def judge(self, output: Served, trial: Trial) -> Findings:
        return scoring.judge(output.generated, trial) | _streams(output) | _abort(output)


def _streams(served: Served) -> Findings:
    call = served.generated.calls[0]
    texts = [completion.text for output in call.outputs for completion in output.completions]
    check = Check("check_streams(results, ARGUMENTS.get('tokenizer') or ARGUMENTS['model'])")
    for text, decoded in zip(texts, served.decoded, strict=True):
        if _letters(text) != _letters(decoded):
            return scoring.wrong_in(call.step, f"the chunks spell {text!r}, and their tokens {decoded!r}", check)
    if all(output.chunks < 2 for output in call.outputs):
        return scoring.wrong_in(call.step, "every stream came in one piece", check)
    return Findings()


def _letters(text: str) -> str:
    """Tokenizers differ in the spaces around a text, and a stream holds back half a character."""
    return "".join(text.replace("\N{REPLACEMENT CHARACTER}", "").split())


def _abort(served: Served) -> Findings:
    steps = served.since_abort
    if steps is None:  # The workload has said why.
        return Findings()
    if not steps:
        return Findings(steps_not_run={serving.ABORT: "the workers showed no step of it"})
    # One step may have been scheduled before the engine heard of it.
    beside_the_next = sum(step.requests > 1 for step in steps) > 1
    ran_to_its_end = sum(step.tokens for step in steps) >= serving.ABANDONED_TOKENS
    if beside_the_next or ran_to_its_end:
        check = Check("check_abort(engine, results[0].request.prompt, new_tokens={})", (serving.ABANDONED_TOKENS,))
        return scoring.wrong_in(serving.ABORT, "the engine went on with a request whose client had hung up", check)
    return Findings(evidence={"steps_around_the_abort": len(steps)})
