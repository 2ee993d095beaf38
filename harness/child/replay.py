"""Repeats recorded actions on an engine. An action is one call of an `Engine` method, such as `generate` or `sleep`.

`vllm-matrix shrink`, which looks for the smallest form of a failure, runs this in place of a test's usual requests.
"""

from __future__ import annotations

from typing import Any

from .protocol.transcript import Transcript
from .workload_api import Engine


def run(engine: Engine, options: dict[str, Any]) -> Transcript:
    """Do `options["actions"]` in order, and return the engine's answers.

    If `options` has a `trace_folder`, the workers save the output of every layer there, through the `matrix_` methods
    of the harness's worker extension.
    """
    trace_folder = options.get("trace_folder")
    if trace_folder:
        engine.driver.call_workers("matrix_trace")
    # An earlier replay on this engine had the same prompts.
    engine.driver.reset_prefix_cache()
    for action in options["actions"]:
        getattr(engine, action.method)(*action.arguments())
    if options["actions"] and options["actions"][-1].method == "sleep":
        # The next replay needs the engine awake.
        engine.driver.wake()
    if trace_folder:
        engine.driver.call_workers("matrix_save_trace", trace_folder)
    return engine.transcript
