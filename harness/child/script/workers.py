"""What a script reads from its workers, to see what really ran."""

from __future__ import annotations

import sys
from typing import Any

from ..readback.backends import flash_attn_version, of_drafter, of_model
from ..readback.model import compiled_by, loaded_block_size, loaded_cache_dtype, loaded_dtype, loaded_quantization
from ..readback.replays import listen
from .verdict import expect

# A script reads these with the very functions that found the fallback.
__all__ = [
    "flash_attn_version",
    "loaded_block_size",
    "loaded_cache_dtype",
    "loaded_dtype",
    "loaded_quantization",
    "of_drafter",
    "of_model",
]


def check_value(name: str, expected: object, of_each_worker: list[Any]) -> None:
    """A worker gives a list where it can have several."""
    values = [value for each in of_each_worker for value in (each if isinstance(each, list) else [each])]
    expect(name, expected, of_each_worker, all(str(value).lower() == str(expected).lower() for value in values))


def configured(worker: Any, name: str) -> Any:
    sections = [section for key, section in vars(worker.vllm_config).items() if key.endswith("_config")]
    value = next(getattr(section, name) for section in sections if name in getattr(section, "__dict__", ()))
    return str(getattr(value, "name", value)).replace("torch.", "")


def configured_compilation(worker: Any) -> str:
    config = worker.vllm_config.compilation_config
    number: int = config.mode if hasattr(config, "mode") else config.level
    return ("NONE", "STOCK_TORCH_COMPILE", "DYNAMO_TRACE_ONCE", "VLLM_COMPILE")[number]


def compilation(worker: Any) -> str:
    """A model that vLLM cannot compile runs eagerly, whatever the mode. A vendor may compile one unasked."""
    mode = configured_compilation(worker)
    return "NONE" if compiled_by(worker) == "nothing" else "compiled unasked" if mode == "NONE" else mode


def watch_steps(worker: Any) -> None:
    """From now on, note each step's numbers of requests and tokens, and which graphs are replayed for it."""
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
    return worker.steps


def check_steps(of_each_worker: list[Any], due: dict[tuple[int, int], str]) -> None:
    """`due` has the way in which a step of so many requests and tokens should run."""
    for (requests, tokens), way in due.items():
        ran = sorted({step[2] for steps in of_each_worker for step in steps if step[:2] == [requests, tokens]})
        expect(f"steps of {requests} requests and {tokens} tokens", way, ran, way in ran)


def free_memory(worker: Any) -> int:
    from vllm.platforms import current_platform

    return int(current_platform.mem_get_info()[0])


def check_release(awake: list[int], asleep: list[int], least: int) -> None:
    released = sum(asleep) - sum(awake)
    expect("bytes that left the device", f"at least {least}", released, released >= least)
