"""Tests the parameters that say where a request ends: `stop`, `stop_token_ids` and `min_tokens`.

A `logit_bias` forces the same token at every position, so it is known where each request must end. A sample is one
generated sequence. `score.text` is all of its tokens, decoded outside the engine.
"""

from __future__ import annotations

from harness import Findings, ScoredSamples

from .requests import TOKENS_UNTIL_STOP


def judge_endings(scored: ScoredSamples) -> Findings:
    findings = Findings()
    for sample, score in scored.pairs:
        parameters, tokens = sample.request.sampling, sample.tokens
        if "stop" in parameters:
            # The stop string is cut from the text. Some tokenizers drop the first space of a text.
            expected = score.text.partition(parameters["stop"][0])[0].lstrip()
            if (len(tokens), sample.text.lstrip(), sample.finish_reason) != (TOKENS_UNTIL_STOP, expected, "stop"):
                message = f"stop={parameters['stop']} left {sample.text!r} after {len(tokens)} tokens"
                findings |= Findings.wrong_output(f"{message}, not {expected!r} after {TOKENS_UNTIL_STOP}", sample.step)
        if "min_tokens" in parameters:
            is_stop_token = [token in parameters["stop_token_ids"] for token in tokens]
            if is_stop_token != [False] * parameters["min_tokens"] + [True]:
                message = f"with min_tokens={parameters['min_tokens']} and a bias towards the stop token"
                findings |= Findings.wrong_output(
                    f"{message}, the request ended after {len(tokens)} tokens", sample.step
                )
    return findings
