"""Judges what the server's parsers made of forced answers. `send_forced_chats` sends the requests.

A step is a named group of requests. `no_proof` says why the output shows nothing about the parsers.
"""

from __future__ import annotations

from collections.abc import Callable

from harness.child.protocol.requests import Completion
from harness.child.protocol.transcript import Transcript
from harness.child.workload_api.forced_chats import FREE
from harness.judging.findings import Findings
from harness.judging.scoring import judge_tokens
from harness.judging.workload import Trial


def judge_forced_chats(
    transcript: Transcript, trial: Trial, problem: Callable[[str, Completion], str | None]
) -> Findings:
    """`problem(step, message)` says what is wrong with the server's message for that step's text, or returns None."""
    free = transcript.of_step(FREE)
    findings = judge_tokens(free, trial) if free.batches else Findings()
    for batch in transcript.batches:
        if batch.step == FREE:
            continue
        if len(batch.outputs) != len(batch.requests) or not all(each.completions for each in batch.outputs):
            return findings | Findings.wrong_output("a request gave no output", batch.step)
        for request, output in zip(batch.requests, batch.outputs):
            (forced,), message = request.sampling["structured_outputs"]["choice"], output.completions[0]
            # Some tokenizers add a space before a text.
            if request.chat is None and message.text.strip() != forced:
                return findings | Findings(no_proof=f"the grammar for {forced!r} let the model write {message.text!r}")
            if request.chat is not None and (found := problem(batch.step, message)):
                return findings | Findings.wrong_output(
                    f"{'streamed' if request.stream else 'not streamed'}, {found}", batch.step
                )
    return findings
