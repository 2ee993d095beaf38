"""Finds the first module of the model whose output departs from the reference's."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence

from harness.child.protocol.reference import LayerError, LayerQuestion
from harness.child.protocol.transcript import Transcript
from harness.judging import tolerances
from harness.judging.failure import NoVerdict
from harness.judging.scoring import judge_form, judge_tokens
from harness.results.record import CaseResult
from harness.run.references.transformers import CannotRunModel
from harness.run.reproducer.details import AttemptDetails
from harness.triage.replay import Replay
from harness.triage.sameness import Likeness, likeness
from harness.triage.trials import Trials

MOST_TOKENS = 4096
"""The workers keep four outputs of every layer for each."""
TIMES_THE_NOISE = 5
LEAST = 0.002
"""Kernels in float32 differ by less."""


def _obstacle(record: CaseResult, details: AttemptDetails) -> str | None:
    """Why the layers of a case with wrong output cannot be compared."""
    wrong, configured = details.findings.wrong, details.observation.resolved
    requests = [each for action in details.actions() for each in action.requests]
    if not (wrong and wrong.judge in (judge_tokens, judge_form) and wrong.request is not None):
        return "the model's own logprobs are not what is wrong"
    if details.plan.modes.cudagraph_mode != "NONE" and record.effective.get("cudagraph_mode") != "NONE":
        return "it fails only with graphs, and a graph's replay runs no hook"
    if record.effective.get("compilation_mode") not in ("NONE", None):
        return "it fails only when compiled, and hooks would change the compiled code"
    if any(each.medium for each in requests):
        return "the request has an image or a sound"
    if details.plan.settings.judge.reference != "transformers" or (
        configured and configured.configuration.quantization
    ):
        return "that takes Transformers as the reference, and a model that is not quantised"
    if sum(len(each.prompt) + each.new_tokens for each in requests) > MOST_TOKENS:
        return f"the requests have over {MOST_TOKENS:,} tokens"
    return None


def locate(trials: Trials) -> str:
    """A sentence on the best finding, which has wrong output. It takes a build."""
    failing = trials.best
    if why := _obstacle(failing.tried.record, failing.details):
        return not_compared(why)
    folder = tempfile.mkdtemp(dir=trials.bench.scratch)
    trace = Replay(failing.details.actions(), failing.details, folder)
    tried = trials.replayed(trace, "with hooks on every layer")
    if likeness(failing.tried.record, tried.record) is not Likeness.SAME or not (tried.details and trace.judged):
        return not_compared(f"with hooks on the model, the case is {tried.record.status}, and not as before")
    seconds = tried.details.plan.settings.timeouts.score
    try:
        question = _question(folder, tried.details, trace.judged)
        return first_to_depart(trials.bench.layer_errors(tried.details.models, question, seconds).errors)
    except (CannotRunModel, NoVerdict) as why:
        return not_compared(str(why))


def _question(folder: str, details: AttemptDetails, transcript: Transcript) -> LayerQuestion:
    wrong = details.findings.wrong
    if not (wrong and wrong.trial and wrong.request is not None):
        raise CannotRunModel("no one request is the wrong one")
    answered = [pair for batch in transcript.batches for pair in zip(batch.requests, batch.outputs, strict=False)]
    request, output = answered[wrong.request]
    tokens = output.prompt + [token for each in output.completions[:1] for token in each.tokens[:-1]]
    rounding = tolerances.rounding_of(wrong.trial.configuration, wrong.trial.loaded_dtypes)
    return LayerQuestion(folder, tokens, request.adapter, rounding)


def not_compared(why: str) -> str:
    return f"The layers were not compared with the reference's: {why}."


def first_to_depart(errors: Sequence[LayerError]) -> str:
    if not errors:
        return not_compared("vLLM's model and Transformers' have no module in common")
    for number, part in enumerate(errors):
        limit = max(TIMES_THE_NOISE * part.noise, LEAST)
        if departures := [(position, error) for position, error in part.by_position if error > limit]:
            position, error = departures[0]
            size = f"is off by {error:.1%} of its length" if error < 1e30 else "is not finite"
            before = f" Everything up to `{errors[number - 1].name}` agrees." if number else ""
            return (
                f"The first module that departs from the reference is `{part.name}`. "
                f"At position {position} its output {size}, where rounding explains {limit:.1%}.{before}"
            )
    return (
        f"No module up to `{errors[-1].name}` departs from the reference by more than rounding explains. "
        "The fault is after it, in the logits or the sampler, or is too slight in each layer to tell."
    )
