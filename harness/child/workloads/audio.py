"""The `audio` workload: Whisper writes down two sounds."""

from __future__ import annotations

from ..protocol.requests import Medium, Request
from .engine import Engine, Generated

TOGETHER = "two sounds"
ALONE = "one sound alone"
_TRANSCRIBE = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def run(engine: Engine, seed: int) -> Generated:
    prompt = engine.tokenizer().convert_tokens_to_ids(_TRANSCRIBE)
    tune, noise = (Request(prompt, 12, medium=Medium("audio", number)) for number in (0, 1))
    return engine.generate([(TOGETHER, [tune, noise]), (ALONE, [noise])])
