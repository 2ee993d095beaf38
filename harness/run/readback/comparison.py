"""Compares the values that a case requested with the values that ran.

A case is one test: one combination of a matrix's values. Each of its axes is one setting that the matrix varies. The
effective values are those that ran. They are read back from vLLM's workers. A fallback means that vLLM ran something
other than what was requested. A setting is unverified if it cannot be read back. The case's `prove` settings name
further things that must be shown to happen.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

from pydantic import JsonValue

from harness.judging import registry
from harness.judging.findings import Findings
from harness.matrix.vocabulary import AUTO, MODE_AXES
from harness.results.record import Values
from harness.run.planning.plan import Plan

KV_LOAD = "kv_load"
"""Among the requested and the effective values, this says whether a connector loaded some of the KV cache."""
_CONNECTOR_ARGUMENTS = ("kv_transfer_config", "kv_offloading_size")
_DTYPE_ALIASES = {"half": "float16", "float": "float32"}
# vLLM replaces the quantisation names on the right by the one on the left (`override_quantization_method`).
_RENAMED = {"auto_gptq": ("gptq", "gptq_marlin", "marlin"), "auto_awq": ("awq", "awq_marlin", "marlin")}
# A result shows these effective values even if the case did not request them.
_SHOWN_IF_KNOWN = (
    "dtype",
    "quantization",
    "block_size",
    "enable_prefix_caching",
    "enable_chunked_prefill",
    "scheduler",
    "proposer",
    "drafter_backend",
)
# If the case sets one of these and it cannot be read back, the case is unverified. The same holds for every axis.
_MUST_BE_READ = (
    "dtype",
    "kv_cache_dtype",
    "tensor_parallel_size",
    "pipeline_parallel_size",
    "data_parallel_size",
    "distributed_executor_backend",
)
# vLLM or the harness rewrites these before the workers get them, so a difference would be a false alarm.
_NEVER_COMPARED = re.compile(
    r"tokenizer$|.*revision|hf_token|disable_log_stats|worker_\w*cls|data_parallel_(?!size$)"
    r"|compilation_config|attention_backend"
)


def requested(plan: Plan) -> Values:
    """Return the requested values that must be read back.

    `compare` also looks at the case's other engine arguments, but only at those that the workers report.
    """
    settings = plan.settings
    asked: Values = dataclasses.asdict(plan.engine.modes)
    if plan.engine.modes.backend == AUTO and settings.env.get("VLLM_ATTENTION_BACKEND"):
        asked["backend"] = settings.env["VLLM_ATTENTION_BACKEND"]
    must_be_read = {*plan.case.axes, *_MUST_BE_READ, *settings.prove.effective}
    asked |= {name: value for name, value in _arguments(plan) if name in must_be_read}
    attention = plan.engine.arguments.get("attention_config")
    if isinstance(attention, dict) and attention.get("flash_attn_version"):
        asked["flash_attn_version"] = attention["flash_attn_version"]
    if isinstance(plan.engine.arguments.get("speculative_config"), dict):
        asked["speculation"] = True
    if _must_load_a_cache(plan):
        asked[KV_LOAD] = True
    if settings.compile_cache == "warm":
        asked["compile_cache"] = "warm"
    if settings.prove.preemption:
        asked["preemption"] = True
    # `prove.effective` says what `auto` must resolve to. It does not replace a request: `compare` checks both.
    return asked | {name: value for name, value in settings.prove.effective.items() if asked.get(name, AUTO) == AUTO}


def _must_load_a_cache(plan: Plan) -> bool:
    """Whether this is the decode engine of a pair, or an engine that runs a workload which tests its offloading."""
    settings = plan.settings
    if settings.stage != "generate" or settings.roles:
        return settings.stage == "generate" and plan.prefill is not None
    if not any(map(settings.engine.get, _CONNECTOR_ARGUMENTS)):
        return False
    named = registry.named_by(settings)
    return not named or any(name in workload.exercises for workload in named for name in _CONNECTOR_ARGUMENTS)


def compare(plan: Plan, ran: Values) -> Findings:
    """Compare the request with the effective values in `ran`.

    A value that differs becomes a fallback line, such as `block_size: 32 -> 16`. One that is None is unverified.
    """
    asked = {name: value for name, value in _arguments(plan) if ran.get(name) is not None} | requested(plan)
    asked = {name: asked[name] for name in (*MODE_AXES, *asked)}
    expected = [
        (name, value) for name, value in (*asked.items(), *plan.settings.prove.effective.items()) if value != AUTO
    ]
    # If a backend was requested and FlashAttention is not known to have run, report the backend and not the version.
    if asked["backend"] != AUTO and not same("FLASH_ATTN", ran.get("backend")):
        expected = [(name, value) for name, value in expected if name != "flash_attn_version"]
    unread = [name for name, _ in expected if ran.get(name) is None]
    changed = [
        f"{name}: {value} -> {ran[name]}"
        for name, value in expected
        if name not in unread and not same(value, ran[name])
    ]
    shown = [*asked, *(name for name in _SHOWN_IF_KNOWN if ran.get(name) is not None)]
    return Findings(
        requested=asked,
        effective={name: ran.get(name) for name in shown},
        fallbacks=tuple(dict.fromkeys(changed)),
        unverified=tuple(dict.fromkeys(unread)),
    )


def same(asked: JsonValue, ran: JsonValue) -> bool:
    """Whether the value that ran is the one asked for, ignoring letter case. An unknown value matches nothing."""
    asked_text, ran_text = str(asked).lower(), str(ran).lower()
    return ran is not None and (asked == ran or asked_text == ran_text or asked_text in _RENAMED.get(ran_text, ()))


def _arguments(plan: Plan) -> Iterator[tuple[str, JsonValue]]:
    """Yield the case's scalar engine arguments, except those that leave the choice to vLLM."""
    arguments = dict(plan.settings.engine)
    if isinstance(drafter := arguments.get("speculative_config"), dict):
        arguments["num_speculative_tokens"] = drafter.get("num_speculative_tokens")
    for name, value in arguments.items():
        if isinstance(value, (int, float, str)) and value not in (AUTO, -1) and not _NEVER_COMPARED.match(name):
            yield name, _DTYPE_ALIASES.get(str(value), value) if name == "dtype" else value
