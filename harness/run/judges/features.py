"""No green for a feature that did not run: an engine with a broken one still generates plain text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from harness.judging.findings import Findings
from harness.matrix.schema.settings import Settings
from harness.run.judges.protocol import Workload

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


class Feature(Workload):
    """A built-in workload. A case calls for it by switching on something that it exercises."""

    adds_only = True

    def is_called_for(self, settings: Settings) -> bool:
        return any(is_on(settings.engine, name) for name in self.exercises)

    def options(self, settings: Settings) -> int:
        return settings.workload.seed


def is_on(arguments: Mapping[str, object], name: str) -> bool:
    return bool(arguments.get(name)) and arguments[name] != "auto"


def unexercised(arguments: Mapping[str, object], workloads: Sequence[Workload]) -> Findings:
    """The arguments that switch on something which none of the workloads used."""
    used = {name for workload in workloads for name in workload.exercises}
    return Findings(unverified=tuple(name for name in SWITCHES if is_on(arguments, name) and name not in used))
