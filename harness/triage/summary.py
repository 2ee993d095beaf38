"""Describes the result of `shrink` in sentences, for the terminal and for the bug report."""

from __future__ import annotations

from collections.abc import Sequence

from harness.child.protocol.engine import Configuration
from harness.child.protocol.readback import Step
from harness.child.protocol.requests import Request
from harness.child.protocol.transcript import Action
from harness.report.text import count
from harness.run.readback.steps import graph_for
from harness.triage import settings
from harness.triage.session import Reproduction

_MAX_LISTED = 6
"""For a batch with more prompts than this, only the range of their lengths is given."""


def summarise(reproduction: Reproduction) -> list[str]:
    """Sentences that say which settings and requests fail, how often, and in which module."""
    chosen = [f"`{each}`" for each in settings.settings_of(reproduction.document)]
    only = "only " if reproduction.is_final else ""
    how = f"{only}with {_joined(chosen)}" if chosen else "with the plainest settings"
    actions, read_back = reproduction.details.actions(), reproduction.details.observation.read_back
    configuration = read_back.workers[0].configuration if read_back and read_back.workers else None
    where = f", {_describe_actions(actions, configuration)}" if reproduction.is_replay and actions else ""
    sentences = [f"It fails {how}{where}."]
    if reproduction.why_requests_kept:
        sentences.append(f"The requests were not cut down: {reproduction.why_requests_kept}.")
    if reproduction.failures.runs:
        sentences.append(
            f"It failed on {reproduction.failures.failed} of {count(reproduction.failures.runs, 'fresh engine')}."
        )
    else:
        sentences.append("It has failed in this way only on an engine that had run other requests.")
    if not reproduction.is_final:
        sentences.append("The search was cut short, so something smaller may fail too.")
    return [*sentences, reproduction.layer_report] if reproduction.layer_report else sentences


def describe_requests(actions: Sequence[Action]) -> str:
    """A phrase for a line of progress, such as "in a batch of 3: prompts of 1 token, and 2 new tokens"."""
    return _describe_actions(actions, None) if actions else "with no request"


def _describe_actions(actions: Sequence[Action], configuration: Configuration | None) -> str:
    """Describe the last call, which is the one that fails, and mention the calls before it."""
    *earlier, last = actions
    steps = list(dict.fromkeys(repr(action.step) for action in earlier))
    after = f", after {_joined(steps) if len(steps) < 3 else count(len(earlier), 'other call')}" if steps else ""
    if last.method in ("generate", "play"):
        events = _describe_events(last.requests)
        return _describe_batch(last.requests, None if events else configuration) + events + after
    if last.pooling:
        return f"in a batch of {count(len(last.pooling.texts), 'text')}{after}"
    return f"in the step {last.step!r}{after}"


def _describe_events(requests: Sequence[Request]) -> str:
    """Say what happens in a trace besides the start of its first requests. It is empty if nothing does."""
    first, events = min(each.arrives for each in requests), []
    for number, each in enumerate(requests, 1):
        arrives = each.arrives - first
        events += [f"request {number} arrives at step {arrives}"] * (arrives > 0)
        for what, after in (("is aborted", each.abort_after), ("is preempted", each.preempt_after)):
            events += [] if after is None else [f"request {number} {what} at step {arrives + after}"]
    listed = _joined(events) if 0 < len(events) <= _MAX_LISTED else f"the trace has {len(events)} later events"
    return f", where {listed}" if events else ""


def _describe_batch(requests: Sequence[Request], configuration: Configuration | None) -> str:
    lengths = [len(each.prompt) for each in requests]
    new = count(max(each.new_tokens for each in requests), "new token")
    padding = _describe_padding(requests, configuration)
    if len(requests) == 1:
        prompt = f"a prompt of {count(lengths[0], 'token')}" if lengths[0] else "a chat"
        return f"for one request{padding}: {prompt}, and {new}"
    listed = _joined(list(map(str, lengths))) if len(set(lengths)) > 1 else f"{lengths[0]}"
    sizes = f"{min(lengths)} to {max(lengths)}" if len(lengths) > _MAX_LISTED and len(set(lengths)) > 1 else listed
    tokens = "token" if set(lengths) == {1} else "tokens"
    return f"in a batch of {len(requests)}{padding}: prompts of {sizes} {tokens}, and {new}"


def _describe_padding(requests: Sequence[Request], configuration: Configuration | None) -> str:
    """Say to which graph size the engine's last step was padded. It is empty if that step was not padded.

    The last step is the one that fails. If an earlier step failed, the search would have left fewer new tokens.
    """
    if configuration is None:
        return ""
    decoding = sum(each.new_tokens > 1 for each in requests)
    tokens = decoding * (1 + configuration.drafts) or sum(len(each.prompt) for each in requests)
    rows = decoding or len(requests)
    step = Step(
        rows, tokens, 0 if decoding else rows, 0, uniform=bool(decoding) or tokens == rows, dispatch_mode="eager"
    )
    size = graph_for(step, configuration.graphs)[1]
    if not size or size == tokens:
        return ""
    return f" padded to {size}" if tokens == len(requests) else f", with {count(tokens, 'token')} padded to {size}"


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
