"""What a workload's requests can use in the engine's interpreter.

The package `harness` is not installed there. While a workload's requests are imported, this module takes its place,
so `from harness import Request` gives the same class on both sides.

`Engine` sends requests through any driver and records them. `Prompts` cuts prompts from the text in `prose`.
"""

from ..exceptions import CannotExercise, RequestRefused
from ..protocol.engine import Configuration, ModelInfo
from ..protocol.requests import Adapter, Medium, Pooling, Request
from ..protocol.transcript import Batch, Transcript
from .engine import Engine
from .prompts import Prompts

__all__ = [
    "Adapter",
    "Batch",
    "CannotExercise",
    "Configuration",
    "Engine",
    "Medium",
    "ModelInfo",
    "Pooling",
    "Prompts",
    "Request",
    "RequestRefused",
    "Transcript",
]
