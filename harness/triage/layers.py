"""Finds the first module of the model, such as one layer's attention, whose output differs from the reference's.

The failing requests are replayed on an engine that saves the output of each module. The Transformers reference then
runs the wrong request and measures the differences.

The reference is the trusted model that vLLM's output is compared with. A case is one test of a matrix, and its best
reproduction is the smallest version of it that still fails. `AttemptDetails` describes one run of a case: `actions()`
are its calls to the engine, and `wrong` says which output was wrong and which function (`judge`) found that.
The hooks are PyTorch forward hooks.
"""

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
from harness.triage.outcome import Outcome, outcome_of
from harness.triage.replay import Replay
from harness.triage.session import ShrinkSession

MAX_TOKENS = 4096
"""The workers hold about four outputs of every layer for each token, so more tokens would take too much memory."""
TIMES_THE_NOISE = 5
"""A module is wrong if its error is this many times the error that rounding alone causes."""
MIN_LIMIT = 0.002
"""A relative error below this is always accepted, because correct float32 kernels can differ by that much."""


def _why_impossible(record: CaseResult, details: AttemptDetails) -> str | None:
    """Why the layers of this case cannot be compared with the reference's, or None if they can."""
    wrong, configured = details.wrong, details.observation.resolved
    requests = [each for action in details.actions() for each in action.requests]
    if not (wrong and wrong.judge in (judge_tokens, judge_form) and wrong.request is not None):
        return "the model's own logprobs are not what is wrong"
    if details.plan.engine.modes.cudagraph_mode != "NONE" and record.effective.get("cudagraph_mode") != "NONE":
        return "it fails only with graphs, and a graph's replay runs no hook"
    if record.effective.get("compilation_mode") not in ("NONE", None):
        return "it fails only when compiled, and hooks would change the compiled code"
    if any(each.medium for each in requests):
        return "the request has an image or a sound"
    if details.plan.settings.judge.reference != "transformers" or (
        configured and configured.configuration.quantization
    ):
        return "the comparison needs Transformers as the reference, and a model that is not quantised"
    if sum(len(each.prompt) + each.new_tokens for each in requests) > MAX_TOKENS:
        return f"the requests have over {MAX_TOKENS:,} tokens"
    return None


def compare_layers(session: ShrinkSession) -> str:
    """Say in which module the wrong output of the session's best reproduction begins, or why that is not known.

    This builds one more engine.
    """
    failing = session.best
    if why := _why_impossible(failing.result.record, failing.details):
        return not_compared(why)
    folder = tempfile.mkdtemp(dir=session.runner.scratch)
    trace = Replay(failing.details.actions(), failing.details, folder)
    result = session.run_replay(trace, "with hooks on every layer")
    if outcome_of(failing.result.record, result.record) is not Outcome.SAME_FAILURE or not (
        result.details and trace.judged  # `judged` has the requests and outputs that were checked.
    ):
        return not_compared(f"with hooks on the model, the case is {result.record.status} and does not fail as before")
    seconds = result.details.plan.settings.timeouts.score  # The time limit for the reference.
    try:
        question = _question(folder, result.details, trace.judged)
        return describe_first_difference(session.runner.layer_errors(result.details.models, question, seconds).errors)
    except (CannotRunModel, NoVerdict) as why:
        return not_compared(str(why))


def _question(folder: str, details: AttemptDetails, transcript: Transcript) -> LayerQuestion:
    """The input for the reference, with the tokens of the wrong request that went through the model."""
    wrong = details.wrong
    if not (wrong and wrong.trial and wrong.request is not None):
        raise CannotRunModel("the wrong output does not belong to a single request")
    answered = [pair for batch in transcript.batches for pair in zip(batch.requests, batch.outputs, strict=False)]
    request, output = answered[wrong.request]
    tokens = output.prompt + [token for each in output.completions[:1] for token in each.tokens[:-1]]
    # `trial` has the engine's configuration and dtypes, which say how much rounding error to expect.
    rounding = tolerances.rounding_of(wrong.trial.configuration, wrong.trial.loaded_dtypes)
    return LayerQuestion(folder, tokens, request.adapter, rounding)


def not_compared(why: str) -> str:
    return f"The layers were not compared with the reference's: {why}."


def describe_first_difference(errors: Sequence[LayerError]) -> str:
    """Name the first module whose error is over its limit. `errors` is in the order in which the modules run."""
    if not errors:
        return not_compared("vLLM's model and Transformers' have no module in common")
    for number, module in enumerate(errors):
        limit = max(TIMES_THE_NOISE * module.noise, MIN_LIMIT)
        if departures := [(position, error) for position, error in module.by_position if error > limit]:
            position, error = departures[0]
            size = f"is off by {error:.1%} of its length" if error < 1e30 else "is not finite"
            before = f" Everything up to `{errors[number - 1].name}` agrees." if number else ""
            return (
                f"The first module that departs from the reference is `{module.name}`. "
                f"At position {position} its output {size}, where rounding explains {limit:.1%}.{before}"
            )
    return (
        f"No module up to `{errors[-1].name}` departs from the reference by more than rounding explains. "
        "The fault is after it, in the logits or the sampler, or is too slight in each layer to tell."
    )
