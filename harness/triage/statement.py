"""What `shrink` found, in plain words."""

from __future__ import annotations

from collections.abc import Sequence

from harness.child.protocol.engine import Configuration, Step
from harness.child.protocol.requests import Request
from harness.child.protocol.transcript import Action
from harness.report.text import count
from harness.run.readback.steps import graph_for
from harness.triage import settings
from harness.triage.trials import Finding

_LISTED = 6


def statement(finding: Finding) -> list[str]:
    """Its sentences."""
    chosen = [f"`{each}`" for each in settings.settings_of(finding.document)]
    only = "only " if finding.is_final else ""
    how = f"{only}with {_joined(chosen)}" if chosen else "with the plainest settings"
    actions, read_back = finding.details.actions(), finding.details.observation.read_back
    configuration = read_back.workers[0].configuration if read_back and read_back.workers else None
    where = f", {_in(actions, configuration)}" if finding.is_replay and actions else ""
    sentences = [f"It fails {how}{where}."]
    if finding.requests_kept:
        sentences.append(f"The requests were not cut down: {finding.requests_kept}.")
    if finding.tally.runs:
        sentences.append(f"It failed on {finding.tally.failed} of {count(finding.tally.runs, 'fresh engine')}.")
    else:
        sentences.append("It has failed so only on an engine that had run other requests.")
    if not finding.is_final:
        sentences.append("The search was cut short, so something smaller may fail too.")
    return [*sentences, finding.where] if finding.where else sentences


def requests_in(actions: Sequence[Action]) -> str:
    """For a line of progress."""
    return _in(actions, None) if actions else "with no request"


def _in(actions: Sequence[Action], configuration: Configuration | None) -> str:
    *earlier, last = actions
    steps = list(dict.fromkeys(repr(action.step) for action in earlier))
    after = f", after {_joined(steps) if len(steps) < 3 else count(len(earlier), 'other call')}" if steps else ""
    if last.method == "generate":
        return _batch(last.requests, configuration) + after
    if last.pooling:
        return f"in a batch of {count(len(last.pooling.texts), 'text')}{after}"
    return f"in the step {last.step!r}{after}"


def _batch(requests: Sequence[Request], configuration: Configuration | None) -> str:
    lengths = [len(each.prompt) for each in requests]
    new = count(max(each.new_tokens for each in requests), "new token")
    if len(requests) == 1:
        prompt = f"a prompt of {count(lengths[0], 'token')}" if lengths[0] else "a chat"
        return f"for one request{_padding(requests, configuration)}: {prompt}, and {new}"
    listed = _joined(list(map(str, lengths))) if len(set(lengths)) > 1 else f"{lengths[0]}"
    sizes = f"{min(lengths)} to {max(lengths)}" if len(lengths) > _LISTED and len(set(lengths)) > 1 else listed
    tokens = "token" if set(lengths) == {1} else "tokens"
    return f"in a batch of {len(requests)}{_padding(requests, configuration)}: prompts of {sizes} {tokens}, and {new}"


def _padding(requests: Sequence[Request], configuration: Configuration | None) -> str:
    """Of the last step. Had an earlier one failed, the requests would have fewer new tokens."""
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
