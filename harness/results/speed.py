"""The models of a case's measured speed in `results.json`. Their docstrings are published in the JSON Schema.

A case is one test of a matrix. The `speed` workload is the set of requests that times it. The baseline is an earlier
result of the case.
"""

from __future__ import annotations

from typing import Literal

from harness.results.model import Measurements


class Decode(Measurements):
    """Decoding at one batch size. The figures have the names of `vllm bench serve`."""

    batch_size: int
    output_throughput: float
    """Tokens per second, for the whole batch."""
    median_tpot_ms: float
    """The time per output token of one request, not counting its first token."""
    std_tpot_ms: float = 0
    noise: float = 0
    """How far the median may be off, as a fraction of it."""
    ran_as: Literal["eager", "piecewise", "full"] | None = None
    """Whether the forward passes ran without a graph, in piecewise graphs or in a full graph."""


class Speed(Measurements):
    """Start-up time and memory are measured for every engine, the rest by the `speed` workload. Null means unknown."""

    decode_tokens_per_s: float | None = None
    """The decode throughput at the largest batch size."""
    prefill_tokens_per_s: float | None = None
    first_token_s: float | None = None
    startup_s: float | None = None
    """The time to build the engine, once vLLM has been imported."""
    peak_memory_bytes: int | None = None
    """The most device memory that any one worker has held."""
    startup_phases: dict[str, float] = {}
    """Seconds to `configure` and to `build`, and to `import` unless the engine's process was forked."""
    decode: list[Decode] = []
    calibration_s: float | None = None
    """The time of a fixed job on the host, which shows whether the machine itself has become slower."""
    noise: dict[str, float] = {}
    """How far each of these medians may be off, as a fraction of it."""
    rounds: int = 0
    """How often each call was timed."""
    threshold: float | None = None
    """The fraction by which a figure may be worse than the baseline's."""
    slower_twice: list[str] = []
    """The figures that exceeded the threshold on two engines in a row."""
    model: str | None = None
    hardware: list[str] = []
    """The product names of the cards. Only figures of one model on the same hardware are compared."""
