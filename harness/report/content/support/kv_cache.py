"""The support table of the KV cache: a row for each connector or feature, on each model.

A connector is the part of vLLM that moves the cache to another engine, or out of device memory. A case is one test of a
matrix. Its roles are its engines, if it has more than one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from harness.matrix.vocabulary import AUTO, WORKING
from harness.report.content.support.models import Models
from harness.report.content.support.topic import Subject, Topic, asked_for, nested, value_of, with_early_stops
from harness.results.record import CaseResult


def topic(cases: Sequence[CaseResult]) -> Topic:
    models = Models(cases)

    def subjects_of(case: CaseResult) -> list[Subject]:
        return [Subject((order,), "", title, str(models(case)), unproven) for order, title, unproven in _features(case)]

    introduction = "Transfer, offloading and prefix caching count as supported only if cached tokens were really used."
    return Topic("kv-cache", "KV cache by graph mode", "Feature", introduction, with_early_stops(subjects_of, cases))


def _features(case: CaseResult) -> Iterator[tuple[int, str, str]]:
    """Yield the sort order and the title of each of the case's rows, and why the case does not prove it, if so."""
    # Prefix caching is on by default, and so would otherwise give every model a row.
    if str(asked_for(case, "enable_prefix_caching")).lower() == "true" and _repeats_a_prompt(case):
        yield 0, "Prefix caching", "" if case.evidence.get("cached_tokens") else "no cache hit was recorded"
    if (dtype := value_of(case, "kv_cache_dtype")) not in (None, AUTO):
        yield 1, f"Cache in {dtype}", "" if case.effective.get("kv_cache_dtype") else "its type was not read back"
    connector, has_roles = _connector(case)
    if connector:
        unproven = "" if nested(case.evidence, "kv_tokens", "loaded") else "no loaded tokens were recorded"
        if has_roles:
            yield 3, f"Transfer from prefill to decode with {connector}", unproven
        else:
            yield 2, f"Offloading with {connector}", unproven


def _repeats_a_prompt(case: CaseResult) -> bool:
    """Whether the case has the `text` workload, which is the one that looks for a hit of the prefix cache."""
    if "text" in case.workloads:
        return True
    unfinished = case.evidence.get("workloads_unfinished")
    if isinstance(unfinished, list):
        return "text" in unfinished
    return case.status not in WORKING and not case.workloads and case.axes.get("workload", "text") == "text"


def _connector(case: CaseResult) -> tuple[JsonValue, bool]:
    """Return the connector's name, or None, and whether it joins several engines."""
    if measured := nested(case.evidence, "kv_transfer", "connector"):
        return measured, bool(nested(case.evidence, "kv_transfer", "roles"))
    # The case did not get that far, so look at what it asked for.
    roles = case.settings.get("roles")
    engines = [nested(role, "engine") for role in roles.values()] if isinstance(roles, dict) else []
    for engine in (*engines, case.arguments, case.settings.get("engine")):
        if name := nested(engine, "kv_transfer_config", "kv_connector"):
            return name, bool(engines)
    return ("OffloadingConnector" if case.arguments.get("kv_offloading_size") else None), False
