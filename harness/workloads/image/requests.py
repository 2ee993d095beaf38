"""Sends two chats with a picture, beside one without.

The first argument of `engine.generate` names a step, under which a failure is reported. `Medium("image", number)`
stands for one of two generated pictures. A chat request needs no prompt tokens, and 12 is its number of new tokens. The
number added to `seed` gives other prompts than other workloads get.
"""

from __future__ import annotations

from harness import Engine, Medium, Request, Transcript

TOGETHER = "two images and a text"
AGAIN = "an image that was seen before"
WITHOUT = "no image"


def run(engine: Engine, seed: int) -> Transcript:
    question = "What is in this image?"
    first, second = (Request([], 12, medium=Medium("image", number), chat=question) for number in (0, 1))
    # The chat without a picture comes first, so that it decodes beside the prefills of the pictures.
    engine.generate(TOGETHER, [Request([], 12, chat="Name three rivers."), first, second])
    engine.generate(AGAIN, [second])
    engine.generate(WITHOUT, [engine.prompts(seed + 4).short(new_tokens=8)])
    return engine.transcript
