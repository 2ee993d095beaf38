"""Tests the parameters that say where a request ends: `stop`, `stop_token_ids` and `min_tokens`."""

from __future__ import annotations

from harness import Findings, ScoredSamples

from .requests import TOKENS_UNTIL_STOP


def judge_endings(scored: ScoredSamples) -> Findings:
    findings = Findings()
    for sample, score in scored.pairs:
        given, tokens = sample.request.sampling, sample.tokens
        if "stop" in given:
            # The stop string is cut from the text. Some tokenizers drop the first space of a text.
            expected = score.text.partition(given["stop"][0])[0].lstrip()
            if (len(tokens), sample.text.lstrip(), sample.finish_reason) != (TOKENS_UNTIL_STOP, expected, "stop"):
                message = f"stop={given['stop']} left {sample.text!r} after {len(tokens)} tokens"
                findings |= Findings.wrong_output(f"{message}, not {expected!r} after {TOKENS_UNTIL_STOP}", sample.step)
        if "min_tokens" in given:
            is_stop_token = [token in given["stop_token_ids"] for token in tokens]
            if is_stop_token != [False] * given["min_tokens"] + [True]:
                message = f"with min_tokens={given['min_tokens']} and a bias towards the stop token"
                findings |= Findings.wrong_output(
                    f"{message}, the request ended after {len(tokens)} tokens", sample.step
                )
    return findings
