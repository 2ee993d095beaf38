"""The messages of the job that makes miniatures: models of a few layers with random weights, which need no download."""

from __future__ import annotations

from dataclasses import dataclass

from .common import Job
from .wire import Arguments, Message

RECIPE_FILE = "miniature.json"
"""This file marks a model folder as a miniature, and has what it was made from."""
DEQUANTISED = "dequantised"
"""The subfolder in which a quantised miniature has the same weights in float32."""
SCHEMES = {
    "w8a8": ("W8A8", "int8"),
    "fp8": ("FP8_DYNAMIC", "float8_e4m3fn"),
    "w8a16": ("W8A16", None),
    "w4a16": ("W4A16", None),
}
"""For each quantisation scheme, its preset in compressed-tensors, and the type to which it quantises activations."""


@dataclass(frozen=True)
class MiniatureJob(Job):
    """Asks for a miniature in the folder `cache`. The child answers with a `ModelFolder`, and waits for another job."""

    module = "miniature"
    architecture: str
    real_config: Arguments | None
    """The `config.json` of a real model whose shape to keep. None means the architecture's usual shape."""
    scheme: str
    """A key of `SCHEMES`, or the empty string for a checkpoint that is not quantised."""
    cache: str


@dataclass(frozen=True)
class CatalogueJob(Job):
    """Asks which architectures can be made. The child answers with a `Catalogue`."""

    module = "miniature"


@dataclass(frozen=True)
class Catalogue(Message):
    architectures: list[str]
