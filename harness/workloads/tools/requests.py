"""Sends chats with tools, and forces the model's answer: one call, two calls, and text with no call."""

from __future__ import annotations

from typing import Any

from harness import Engine, Transcript, send_forced_chats

from .formats import CALLS, FORMATS, TEXT_WITHOUT_A_CALL, TOOLS


def run(engine: Engine, options: dict[str, Any]) -> Transcript:
    write = FORMATS[options["parser"]]
    texts = {step: write(calls) if calls else TEXT_WITHOUT_A_CALL for step, calls in CALLS.items()}
    send_forced_chats(engine, texts, options["seed"], tools=TOOLS, tool_choice="auto")
    return engine.transcript
