"""The `serving` workload tests what only the OpenAI server does: chat, streams, and a client that disconnects.

A workload is a set of requests and the check of their output. A case is one test of a matrix. `judge_tokens` compares
the output with a trusted model's logprobs. `STREAMS` names the group of requests (the step) that is streamed.
`score.text` is a stream's tokens, decoded outside the engine. `steps_not_run` reports what could not be verified, with
the reason.
"""

from __future__ import annotations

from pathlib import Path

from harness import Findings, ScoredSamples, Settings, Transcript, Trial, Workload, judge_tokens

from .requests import STREAMS


class Serving(Workload):
    name = "serving"
    requests = Path(__file__).with_name("requests.py")
    output = Transcript
    entrypoints = ("server",)
    runs_last = True
    """It runs after the other workloads whenever `is_called_for` is true, even if the case names only others."""

    def is_called_for(self, settings: Settings) -> bool:
        """It runs in a case that names no workload, or that asks for plain text generation."""
        return not settings.workload.run or "text" in settings.workload.run

    def options(self, settings: Settings) -> int:
        return settings.workload.seed

    def judge(self, output: Transcript, trial: Trial) -> Findings:
        return (
            judge_tokens(output, trial, rules=_judge_streamed_text)
            | _judge_chunks(output)
            | _judge_abort(output, trial)
        )


def _judge_streamed_text(scored: ScoredSamples) -> Findings:
    for sample, score in scored.pairs:
        if sample.step == STREAMS and _letters(sample.text) != _letters(score.text):
            return Findings.wrong_output(f"the chunks spell {sample.text!r}, and their tokens {score.text!r}", STREAMS)
    return Findings()


def _letters(text: str) -> str:
    """Tokenizers differ in the spaces around a text, and a stream holds back a character that is not complete."""
    return "".join(text.replace("\N{REPLACEMENT CHARACTER}", "").split())


def _judge_chunks(transcript: Transcript) -> Findings:
    chunks = [output.chunks for batch in transcript.of_step(STREAMS).batches for output in batch.outputs]
    return (
        Findings.wrong_output("every stream came in one piece", STREAMS) if chunks and max(chunks) < 2 else Findings()
    )


def _judge_abort(transcript: Transcript, trial: Trial) -> Findings:
    """An engine step is one forward pass. With speculative decoding, it can give `drafts` more tokens."""
    for aborted in transcript.aborted_batches:
        if aborted.engine_steps is None:
            return Findings(steps_not_run={aborted.step: "vLLM does not count its steps; remove disable_log_stats"})
        # A fast engine takes some steps before it notices the disconnection. One that never does takes all of them.
        steps_to_finish = aborted.requests[0].new_tokens / (1 + trial.configuration.drafts)
        if aborted.engine_steps > steps_to_finish / 2:
            message = f"the engine went on for {aborted.engine_steps} steps with a request whose client had hung up"
            return Findings.wrong_output(message, aborted.step, judge=_judge_abort)
        return Findings(evidence={"steps_around_the_abort": aborted.engine_steps})
    return Findings()
