"""What a workload's `requests.py` can import. A workload is a set of requests and the check of their output.

That file runs in the Python environment that has vLLM, where the package `harness` need not be installed. While the
file is imported, this module takes the place of `harness`. So `from harness import Request` works both there and in
pytest's process.

`Engine` sends requests to vLLM and records them. `Prompts` cuts prompts from the text in `prose`. `forced_chats`
makes a model give a chosen answer.
"""

from ..exceptions import CannotExercise, RequestRefused
from ..protocol.engine import Configuration, ModelInfo
from ..protocol.readback import RequestsSeen, Step
from ..protocol.requests import Adapter, Completion, Embeddings, Medium, Pooling, Request
from ..protocol.transcript import Batch, Transcript
from .engine import Engine
from .forced_chats import send_forced_chats
from .prompts import Prompts

__all__ = [
    "Adapter",
    "Batch",
    "CannotExercise",
    "Completion",
    "Configuration",
    "Embeddings",
    "Engine",
    "Medium",
    "ModelInfo",
    "Pooling",
    "Prompts",
    "Request",
    "RequestRefused",
    "RequestsSeen",
    "Step",
    "Transcript",
    "send_forced_chats",
]
