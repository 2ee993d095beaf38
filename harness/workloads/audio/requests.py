"""Sends two generated sounds, together and alone.

The first argument of `engine.generate` names a step, under which a failure is reported. `Medium("audio", number)`
stands for one of the two sounds.
"""

from __future__ import annotations

from harness import Engine, Medium, Request, Transcript

TOGETHER = "two sounds"
ALONE = "one sound alone"
WHISPER_PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def run(engine: Engine, options: None) -> Transcript:
    prompt = engine.tokenizer().convert_tokens_to_ids(WHISPER_PROMPT)
    tune, noise = (Request(prompt, new_tokens=12, medium=Medium("audio", number)) for number in (0, 1))
    engine.generate(TOGETHER, [tune, noise])
    engine.generate(ALONE, [noise])
    return engine.transcript
