"""vLLM's counts of drafts and preemptions. Unlike the rest of the read-back, these are in the calling process."""

from __future__ import annotations

from collections import Counter

from ..protocol.engine import Counts
from .optional import optional

_FIELDS = {
    "vllm:spec_decode_num_draft_tokens": "draft_tokens",
    "vllm:spec_decode_num_accepted_tokens": "accepted_tokens",
    "vllm:num_preemptions": "preemptions",
}


def read_counts() -> Counts:
    return optional(_read) or Counts()


def _read() -> Counts:
    from vllm.v1.metrics.reader import get_metrics_snapshot

    totals: Counter[str] = Counter()
    for metric in get_metrics_snapshot():  # Each data-parallel engine has its own.
        if metric.name in _FIELDS:
            totals[_FIELDS[metric.name]] += int(metric.value)
    return Counts(**totals)
