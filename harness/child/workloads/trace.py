"""A replay during which the workers keep the output of every layer."""

from __future__ import annotations

from typing import Any

from . import replay
from .engine import Engine


def run(engine: Engine, options: dict[str, Any]) -> replay.Replayed:
    engine.driver.call_workers("matrix_trace")
    replayed = replay.run(engine, options["actions"])
    engine.driver.call_workers("matrix_save_trace", options["folder"])
    return replayed
