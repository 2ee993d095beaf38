"""What a case asked for, held against the values that ran."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator

from pydantic import JsonValue

from harness.judging.findings import Findings
from harness.matrix.vocabulary import AUTO, MODE_AXES
from harness.results.record import Values
from harness.run.planning.plan import Plan

_DTYPE_ALIASES = {"half": "float16", "float": "float32"}
# vLLM 0.35 has one method for each of these formats, under a new name (`override_quantization_method`).
_RENAMED = {"auto_gptq": ("gptq", "gptq_marlin", "marlin"), "auto_awq": ("awq", "awq_marlin", "marlin")}
_SHOWN_IF_KNOWN = (
    "dtype",
    "block_size",
    "enable_prefix_caching",
    "enable_chunked_prefill",
    "scheduler",
    "proposer",
    "drafter_backend",
)
_MUST_BE_READ = (
    "dtype",
    "kv_cache_dtype",
    "tensor_parallel_size",
    "pipeline_parallel_size",
    "data_parallel_size",
    "distributed_executor_backend",
)
# Rewritten on the way to the workers, or not theirs to know.
_NEVER_COMPARED = re.compile(
    r"tokenizer$|.*revision|hf_token|disable_log_stats|worker_\w*cls|data_parallel_(?!size$)"
    r"|compilation_config|attention_backend"
)


def requested(plan: Plan) -> Values:
    """What must be read back. Other engine arguments are compared only where the workers report them."""
    settings = plan.settings
    asked: Values = dataclasses.asdict(plan.modes)
    if plan.modes.backend == AUTO and settings.env.get("VLLM_ATTENTION_BACKEND"):
        asked["backend"] = settings.env["VLLM_ATTENTION_BACKEND"]
    must_be_read = {*plan.case.axes, *_MUST_BE_READ, *settings.prove.effective}
    asked |= {name: value for name, value in _arguments(plan) if name in must_be_read}
    attention = plan.engine.get("attention_config")
    if isinstance(attention, dict) and attention.get("flash_attn_version"):
        asked["flash_attn_version"] = attention["flash_attn_version"]
    if isinstance(plan.engine.get("speculative_config"), dict):
        asked["speculation"] = True
    if settings.compile_cache == "warm":
        asked["compile_cache"] = "warm"
    if settings.prove.preemption:
        asked["preemption"] = True
    # A proof says what `auto` must come to. It never takes the place of a request: `compare` holds both.
    return asked | {name: value for name, value in settings.prove.effective.items() if asked.get(name, AUTO) == AUTO}


def compare(plan: Plan, ran: Values) -> Findings:
    """What ran, what differs from the request, and what could not be read."""
    asked = {name: value for name, value in _arguments(plan) if ran.get(name) is not None} | requested(plan)
    asked = {name: asked[name] for name in (*MODE_AXES, *asked)}
    due = [(name, value) for name, value in (*asked.items(), *plan.settings.prove.effective.items()) if value != AUTO]
    # Where a backend was named, and another ran or none is known, that says it all.
    if asked["backend"] != AUTO and not same("FLASH_ATTN", ran.get("backend")):
        due = [(name, value) for name, value in due if name != "flash_attn_version"]
    unread = [name for name, _ in due if ran.get(name) is None]
    changed = [
        f"{name}: {value} -> {ran[name]}" for name, value in due if name not in unread and not same(value, ran[name])
    ]
    shown = [*asked, *(name for name in _SHOWN_IF_KNOWN if ran.get(name) is not None)]
    return Findings(
        requested=asked,
        effective={name: ran.get(name) for name in shown},
        fallbacks=tuple(dict.fromkeys(changed)),
        unverified=tuple(dict.fromkeys(unread)),
    )


def same(asked: JsonValue, ran: JsonValue) -> bool:
    wanted, found = str(asked).lower(), str(ran).lower()
    return ran is not None and (asked == ran or wanted == found or wanted in _RENAMED.get(found, ()))


def _arguments(plan: Plan) -> Iterator[tuple[str, JsonValue]]:
    """The case's own scalar arguments, apart from those that leave the choice to vLLM."""
    arguments = dict(plan.settings.engine)
    if isinstance(drafter := arguments.get("speculative_config"), dict):
        arguments["num_speculative_tokens"] = drafter.get("num_speculative_tokens")
    for name, value in arguments.items():
        if isinstance(value, (int, float, str)) and value not in (AUTO, -1) and not _NEVER_COMPARED.match(name):
            yield name, _DTYPE_ALIASES.get(str(value), value) if name == "dtype" else value
