"""Reads vLLM's counts of draft tokens and preemptions from its Prometheus metrics.

These are kept in vLLM's front-end process, unlike the rest of the read-back, which comes from the workers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ..protocol.engine import Counts
from .optional import optional

GENERATED_TOKENS = "vllm:generation_tokens"
_FIELDS = {
    "vllm:spec_decode_num_draft_tokens": "draft_tokens",
    "vllm:spec_decode_num_accepted_tokens": "accepted_tokens",
    "vllm:num_preemptions": "preemptions",
}


def read_counts() -> Counts:
    """Return the counts of an offline engine that was created in this process."""
    return counts_of(optional(_totals_here) or {})


def counts_of(totals: Mapping[str, int]) -> Counts:
    """Pick the counts out of the totals of all metrics. A count whose metric is missing stays None."""
    return Counts(**{field: totals[name] for name, field in _FIELDS.items() if name in totals})


def totals_in(page: str) -> dict[str, int]:
    """Return the total of each counter in the text of a server's `/metrics` page."""
    from prometheus_client.parser import text_string_to_metric_families

    counters = (family for family in text_string_to_metric_families(page) if family.type == "counter")
    return {family.name: int(sum(sample.value for sample in family.samples)) for family in counters}


def _totals_here() -> Counter[str]:
    from vllm.v1.metrics.reader import get_metrics_snapshot

    totals: Counter[str] = Counter()
    for metric in get_metrics_snapshot():  # Each data-parallel engine has its own copy of a metric.
        if metric.name in _FIELDS:
            totals[metric.name] += int(metric.value)
    return totals
