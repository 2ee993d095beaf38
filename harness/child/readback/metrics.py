"""Reads vLLM's Prometheus metrics. vLLM keeps them in the process of its front end, and not in its workers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from ..protocol.readback import Counts
from .optional import optional

GENERATED_TOKENS = "vllm:generation_tokens"
RUNNING_REQUESTS = "vllm:num_requests_running"
WAITING_REQUESTS = "vllm:num_requests_waiting"
CACHE_USAGE = "vllm:kv_cache_usage_perc"
"""The share of the KV cache's blocks that are in use, from 0 to 1. It is the only metric here that is no count."""
ENGINE_STEPS = "vllm:iteration_tokens_total"
"""vLLM adds one observation to this histogram for each engine step that gives output."""
EXTERNAL_HITS = "vllm:external_prefix_cache_hits"
"""The number of prompt tokens whose KV cache a connector has offered to load."""
_COUNTS_FIELDS = {
    "vllm:spec_decode_num_draft_tokens": "draft_tokens",
    "vllm:spec_decode_num_accepted_tokens": "accepted_tokens",
    "vllm:num_preemptions": "preemptions",
    EXTERNAL_HITS: "external_hits",
}


def counts_of(metrics: Mapping[str, float]) -> Counts:
    return Counts(**{field: int(metrics[name]) for name, field in _COUNTS_FIELDS.items() if name in metrics})


def metrics_of_this_process() -> dict[str, float]:
    """Each metric's value, or for a histogram its number of observations. Empty if vLLM keeps no metrics."""

    def read() -> dict[str, float]:
        from vllm.v1.metrics.reader import get_metrics_snapshot

        totals: dict[str, float] = defaultdict(int)
        # Each data-parallel engine has its own entry for a metric.
        for metric in get_metrics_snapshot():
            totals[metric.name] += getattr(metric, "value", None) or getattr(metric, "count", 0)
        return dict(totals)

    return optional(read) or {}


def metrics_on_page(page: str) -> dict[str, float]:
    """The same as `metrics_of_this_process`, from the text of a server's `/metrics`."""
    from prometheus_client.parser import text_string_to_metric_families

    totals = {}
    for family in text_string_to_metric_families(page):
        if family.name.startswith("vllm:"):
            sample_name = family.name + {"counter": "_total", "histogram": "_count"}.get(family.type, "")
            totals[family.name] = sum(sample.value for sample in family.samples if sample.name == sample_name)
    return totals
