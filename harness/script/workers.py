"""What a script reads from vLLM's workers to show a fallback. A function that takes a `worker` runs inside it.

A fallback means that vLLM ran something other than what was asked, and the script reproduces a test that found one.
`expect` prints whether a value is right. A step is one forward pass, and it is dispatched as `eager`, `piecewise` or
`full`, according to the CUDA graphs that it replays.
"""

from __future__ import annotations

import sys
from typing import Any

from harness.child.readback.model import compiled_by, loaded_settings
from harness.child.readback.replays import listen
from harness.script.main import expect


def expect_value(name: str, expected: object, of_each_worker: list[Any]) -> None:
    """A worker gives a list where it can have several values, as it can have several attention backends."""
    values = [value for each in of_each_worker for value in (each if isinstance(each, list) else [each])]
    expect(name, expected, of_each_worker, all(str(value).lower() == str(expected).lower() for value in values))


def expect_counted(metrics: dict[str, float], name: str) -> None:
    """Expect that vLLM's Prometheus counter `name` has counted something."""
    expect(name, "more than 0", metrics.get(name), metrics.get(name, 0) > 0)


def expect_quantised(of_each_worker: list[Any]) -> None:
    expect("quantised layers", "some in each worker", of_each_worker, "none" not in of_each_worker)


def configured(worker: Any, name: str) -> Any:
    """The value of a field in any section of the worker's `VllmConfig`."""
    sections = [section for key, section in vars(worker.vllm_config).items() if key.endswith("_config")]
    value = next(getattr(section, name) for section in sections if name in getattr(section, "__dict__", ()))
    return str(getattr(value, "name", value)).replace("torch.", "")


def loaded(worker: Any, name: str) -> Any:
    """A setting as read from what the worker has built. As in a test run, it is the configured one if that fails."""
    return loaded_settings(worker).get(name) or configured(worker, name)


def configured_compilation(worker: Any) -> str:
    config = worker.vllm_config.compilation_config
    number: int = config.mode if hasattr(config, "mode") else config.level
    return ("NONE", "STOCK_TORCH_COMPILE", "DYNAMO_TRACE_ONCE", "VLLM_COMPILE")[number]


def real_compilation(worker: Any) -> str:
    """A model that vLLM cannot compile runs eagerly, whatever the mode. A vendor may also compile in mode NONE."""
    mode = configured_compilation(worker)
    if compiled_by(worker) == "nothing":
        return "NONE"
    return "compiled unasked" if mode == "NONE" else mode


def watch_steps(worker: Any) -> None:
    """From here on, note for each step its number of requests, its number of tokens, and how it was dispatched."""
    from vllm.platforms import current_platform

    execute, worker.steps = worker.execute_model, []

    def on_replay() -> None:
        context = getattr(sys.modules.get("vllm.forward_context"), "_forward_context", None)
        mode = getattr(getattr(context, "cudagraph_runtime_mode", None), "name", None)
        if worker.in_step:
            worker.steps[-1][2] = "piecewise" if mode == "PIECEWISE" else "full"

    def watched(step: Any, *args: Any, **kwargs: Any) -> Any:
        worker.steps.append([len(step.num_scheduled_tokens), step.total_num_scheduled_tokens, "eager"])
        worker.in_step = True
        output = execute(step, *args, **kwargs)
        worker.in_step = False
        return output

    worker.in_step, worker.execute_model = False, watched
    listen(current_platform.device_type, on_replay)


def watched_steps(worker: Any) -> Any:
    """The steps that `watch_steps` has recorded."""
    return worker.steps


def expect_dispatch(of_each_worker: list[Any], expected: dict[tuple[int, int], str]) -> None:
    """`expected` maps a step's numbers of requests and tokens to how it should be dispatched."""
    for (requests, tokens), mode in expected.items():
        ran = sorted({step[2] for steps in of_each_worker for step in steps if step[:2] == [requests, tokens]})
        expect(f"steps of {requests} requests and {tokens} tokens", mode, ran, mode in ran)
