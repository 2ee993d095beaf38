"""Finds the engine arguments that a case set, and that nothing showed to be at work."""

from __future__ import annotations

from collections.abc import Collection

from harness.results.record import Values

# Each of these changes only what happens to a kind of request that `text` never sends.
SWITCHES = (
    "enable_lora",
    "structured_outputs_config",
    "guided_decoding_backend",
    "reasoning_parser",
    "override_generation_config",
    "use_fp64_gumbel",
    "enable_sleep_mode",
    "enable_prompt_embeds",
    "enable_mm_embeds",
    "mm_processor_kwargs",
    "mm_encoder_attn_backend",
    "enable_auto_tool_choice",
    "tool_call_parser",
)


def unproven(arguments: Values, exercised: Collection[str]) -> tuple[str, ...]:
    return tuple(
        name for name in SWITCHES if arguments.get(name) not in (None, False, "auto", {}) and name not in exercised
    )
