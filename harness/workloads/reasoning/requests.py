"""Sends chats, and forces the model to reason and then to answer."""

from __future__ import annotations

from typing import Any

from harness import CannotExercise, Engine, Transcript, send_forced_chats

_THINK = ("<think>", "</think>")
MARKERS = {
    "granite": ("Here is my thought process:", "Here is my response:"),
    "deepseek_r1": _THINK,
    "qwen3": _THINK,
}
"""By the value of `reasoning_parser`, the texts before and after the reasoning."""
PARTS = {
    "reasoning and an answer": ("The tide turns twice a day.", "Twice."),
    "several lines": ("Two is less than three.\nSo 2 < 3.", "Three.\nThat is all."),
}
"""By the name of the step, the reasoning and the answer. The second has a `<` that begins no marker."""


def run(engine: Engine, options: dict[str, Any]) -> Transcript:
    start, end = MARKERS[options["parser"]]
    texts = {step: f"{start}\n{reasoning}\n{end}\n{answer}" for step, (reasoning, answer) in PARTS.items()}
    tokenizer, first_word = engine.tokenizer(), end.split()[0]
    tokens = tokenizer.encode(f"\n{end}", add_special_tokens=False)
    if first_word not in (tokenizer.decode([token]).strip() for token in tokens):
        raise CannotExercise(f"the parser {options['parser']} needs {first_word!r} as one token, which the model lacks")
    send_forced_chats(engine, texts, options["seed"])
    return engine.transcript
