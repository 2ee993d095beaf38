"""The workloads that a matrix can name: the built-in ones, and those that installed packages add.

A *workload* is a set of requests and the check of their output. A *matrix* is a YAML file that describes tests, and a
*case* is one of those tests.
"""

from __future__ import annotations

import functools
from importlib.metadata import EntryPoint, entry_points

from harness.matrix.schema.block import chosen_name  # A block is one mapping in the YAML file.

WORKLOAD_ENTRY_POINTS = "vllm_matrix.workloads"
# A case runs its workloads in this order. The first one looks for faults in an engine's very first call.
BUILT_IN = {
    "text": "harness.workloads.text:Text",
    "traffic": "harness.workloads.traffic:Traffic",
    "sampling": "harness.workloads.sampling:Sampling",
    "structured_output": "harness.workloads.structured_output:StructuredOutput",
    "lora": "harness.workloads.lora:Lora",
    "prompt_embeds": "harness.workloads.prompt_embeds:PromptEmbeds",
    "tools": "harness.workloads.tools:Tools",
    "reasoning": "harness.workloads.reasoning:Reasoning",
    "kv_offload": "harness.workloads.kv_offload:KvOffload",
    "kv_transfer": "harness.workloads.kv_transfer:KvTransfer",
    "pooling": "harness.workloads.pooling:PoolingWorkload",
    "image": "harness.workloads.image:Image",
    "audio": "harness.workloads.audio:Audio",
    "sleep": "harness.workloads.sleep:SleepWorkload",
    "speed": "harness.workloads.speed:SpeedWorkload",
    "serving": "harness.workloads.serving:Serving",
    "checks": "harness.workloads.checks:Checks",  # Calls the user's Python functions with the running engine.
}


def workload_name(typed: str) -> str:
    """The workload's name in lower case. Raises `Mistake` if there is no such workload."""
    return chosen_name("workload", typed, known_workloads())


@functools.cache
def known_workloads() -> dict[str, EntryPoint]:
    """The entry point of each workload's class. A package's workload replaces a built-in one of the same name."""
    built_in = {name: EntryPoint(name, value, WORKLOAD_ENTRY_POINTS) for name, value in BUILT_IN.items()}
    return built_in | {point.name.lower(): point for point in entry_points(group=WORKLOAD_ENTRY_POINTS)}
