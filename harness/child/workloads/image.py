"""The `image` workload: one question about two pictures."""

from __future__ import annotations

from ..protocol.requests import Medium, Request
from .engine import Engine, Generated

TOGETHER = "two images and a text"
AGAIN = "an image that was seen before"
WITHOUT = "no image"


def run(engine: Engine, seed: int) -> Generated:
    first, second = (
        Request([], 12, medium=Medium("image", number), chat="What is in this image?") for number in (0, 1)
    )
    # The text comes first, so that it decodes beside the images' prefills.
    calls = [
        (TOGETHER, [Request([], 12, chat="Name three rivers."), first, second]),
        (AGAIN, [second]),
        (WITHOUT, [engine.prompts(seed + 4).short(8)]),
    ]
    return engine.generate(calls)
