"""The names of the workloads that a matrix can ask for."""

from __future__ import annotations

import functools
from importlib.metadata import entry_points

from harness.matrix.vocabulary import unknown
from harness.matrix.yaml_file.source import Mistake

WORKLOAD_ENTRY_POINTS = "vllm_matrix.workloads"
BUILT_IN = ("text", "sampling", "structured_output", "lora", "pooling", "image", "audio", "sleep", "speed")


def workload_name(typed: str) -> str:
    name = typed.strip().lower()
    if name not in known_workloads():
        raise Mistake(unknown("workload", typed, known_workloads()))
    return name


@functools.cache
def known_workloads() -> frozenset[str]:
    """The built-in ones, and those that installed packages add."""
    return frozenset(BUILT_IN) | {point.name.lower() for point in entry_points(group=WORKLOAD_ENTRY_POINTS)}
