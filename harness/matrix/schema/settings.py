"""What a case is run with. A matrix, a labelled variant and an included case can each give any of it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from harness.matrix.schema.block import Block, Many, Pattern, Text, Variables, as_list, fold_keys, one_of
from harness.matrix.schema.checks import check_name
from harness.matrix.schema.contract import (
    Assignments,
    Calls,
    ContractCall,
    ContractCheck,
    FollowUps,
    Late,
    Stubs,
    names,
    references,
)
from harness.matrix.schema.engine_settings import EngineSettings
from harness.matrix.schema.workloads import workload_name
from harness.matrix.vocabulary import ENTRYPOINTS, Stage, device_name
from harness.matrix.yaml_file.source import Mistake

Positive = Annotated[float, Field(gt=0, le=1e7)]
Share = Annotated[float, Field(ge=0, le=1)]

MAX_PROMPTS = 1000

SCRIPT_KEYS = frozenset({"contract", "stubs", "late", "prepare", "assign", "call", "then", "check"})
"""The keys of a case that runs a plugin's code in place of an engine."""


def _specifier(text: str | None) -> str:
    """A version range. A bare version means that release and its patches, and nothing or `*` means any."""
    text = (text or "").strip()
    if text in ("", "*"):
        return ""
    if re.fullmatch(r"\d+(\.\d+)*", text):
        return f"=={text}.*"
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        raise Mistake(f"{text!r} is not a version range; write it like '>=0.11,<0.12'") from None
    return text


def satisfies(version: str, specifier: str) -> bool:
    """Whether `version` lies in a range. Vendors' development builds count, and no range holds an unreadable one."""
    try:
        return not specifier or SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except InvalidVersion:
        return False


def _bytes(size: Any) -> int:
    """A size such as `20GB`, `1.5 TiB` or `512m`. A bare number counts bytes."""
    typed = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not typed:
        raise Mistake(f"{size!r} is not a size; write it like '20GB' or '24GiB'")
    number, prefix, binary = typed.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    count: int = round(float(number) * (1024 if binary else 1000) ** power)
    # Every device has this much, so `memory: 20` would ask for nothing without a word.
    if count < 10**6:
        raise Mistake(f"{size!r} is less than 1MB; write a size with its unit, like '20GB'")
    return count


def _growth(share: Any) -> float:
    """A share such as `0.2` or `20%`."""
    typed = re.fullmatch(r"(\d{0,6}\.?\d{1,9}) *(%?)", str(share).strip())
    value = float(typed[1]) / (100 if typed[2] else 1) if typed else 0
    # `threshold: 20` would let everything pass without a word.
    if not 0 < value <= 2:
        raise Mistake(f"{share!r} is not a share above 0 and up to 200%; write it like 0.2, or like '20%'")
    return value


def _packages(value: Any) -> Any:
    """Accept a name or a list of names in place of a mapping, and refuse a name that no package can have."""
    packages = value if isinstance(value, dict) else dict.fromkeys(map(str, as_list(value)))
    for name in packages:
        # Such a package would count as not installed, so the case would be skipped on every machine.
        if not re.fullmatch(r"[\w.-]+", name):
            raise Mistake(
                f"{name!r} is not a package's name; write packages like {{vllm: '>=0.11,<0.12', ray: }}", name
            )
    return packages


def _required_device(typed: str) -> str:
    if "," in typed:
        raise Mistake(f"{typed!r} is not one device; a list needs brackets, as in [{typed}]")
    return device_name(typed)


Range = Annotated[Text | None, AfterValidator(_specifier)]
Size = Annotated[int, BeforeValidator(_bytes), WithJsonSchema({"type": ["string", "integer"]})]
Growth = Annotated[float, BeforeValidator(_growth), WithJsonSchema({"type": ["string", "number"]})]
BatchSize = Annotated[int, Field(ge=1, le=1024)]
Packages = Annotated[dict[str, Range], BeforeValidator(_packages), AfterValidator(fold_keys)]


class Requires(Block):
    """What a case needs. Where any of it is missing, the case skips and says so."""

    packages: Packages = {}
    """Distribution or module name to a version range."""
    device_count: Annotated[int, Field(ge=1)] = 1
    """At least this many units. Tensor, pipeline and data parallel sizes count by themselves."""
    capability: Range = ""
    """The device's compute capability, such as `9.0` or `>=8.0`."""
    memory: Size | None = None
    """The total memory that each unit must have, such as `20GB` or `24GiB`."""
    device: Many[Annotated[str, AfterValidator(_required_device)]] = []
    """The case runs only on these devices."""
    platform_plugin: Annotated[str, AfterValidator(str.lower)] | None = None
    """A word in the entry point or distribution of a vLLM platform plugin. With `torch_WORD` installed, any counts."""


class Timeouts(Block):
    """Seconds for each phase."""

    fetch: Positive = 1800
    build: Positive = 900
    """For importing vLLM, for resolving its configuration, and for building the engine: each."""
    generate: Positive = 300
    shutdown: Positive = 30
    memory: Annotated[float, Field(ge=0, le=1e7)] = 120
    score: Positive = 900


class JudgeSettings(Block):
    """How the output is scored. Tolerances are in nats, and default by dtype and quantisation."""

    reference: Annotated[Literal["transformers", "eager"], one_of("reference", ["transformers", "eager"])] = (
        "transformers"
    )
    """Transformers in float32 on the host, or the same engine in eager mode."""
    model: str | None = None
    """Score with this model, such as the unquantised original."""
    max_gap: Positive | None = None
    """How far below the reference's best token a generated token may be."""
    max_request_gap: Positive | None = None
    """The same, summed over one request."""
    max_logprob_error: Positive | None = None
    """How far the logprobs that come with one token may be from the reference's, by their median."""
    mean_logprob_error: Positive | None = None
    """How far those of one step of the workload may be on average."""
    max_vector_error: Positive | None = None
    """How far a pooling model's vector may be from the reference's. This one is no number of nats."""


class MemoryGate(Block):
    """When a device counts as clear. Without either, that is the level measured at the start of the run."""

    threshold_ratio: Share | None = None
    """Used memory is at most this share of the total."""
    threshold_bytes: Annotated[int, Field(ge=0)] | None = None
    """Used memory is at most this many bytes."""
    shm_bytes: Annotated[int, Field(ge=0)] | None = None
    """The free space that `/dev/shm` must have."""


class WorkloadSettings(Block):
    run: Many[Annotated[str, AfterValidator(workload_name)]] = []
    """The workloads to run, as a `workload` axis sets it. The default is every one that the case calls for."""
    prompts: Annotated[Many[Annotated[Text, Field(min_length=1)]], Field(max_length=MAX_PROMPTS)] = []
    """Texts of your own. `text` continues them in a step of their own, and they are judged like the rest."""
    seed: Annotated[int, Field(ge=0, le=10**6)] = 0
    """Another seed gives other prompts, draws and adapters."""
    shrink: bool = True
    """Shrink the context, the step budget and the captured graph sizes, unless `engine` sets them."""
    ranks: Annotated[Literal["busy", "idle", "uneven"], one_of("ranks", ["busy", "idle", "uneven"])] = "busy"
    """Under data parallelism: requests go to every rank alike, to all but the last, or by their length."""


class SpeedSettings(Block):
    """For the `speed` workload."""

    threshold: Growth = 0.2
    """By what share, such as `0.2` or `20%`, a time or the peak memory may grow from the baseline's."""
    batch_sizes: Annotated[Many[BatchSize], Field(min_length=1, max_length=16)] = [1, 4, 5, 8]
    """At which decoding is timed. vLLM captures no graph for 5."""


class Proof(Block):
    """What must be seen to happen, since the output is right without it too."""

    acceptance_rate: Share | None = None
    """The least share of draft tokens that are accepted. Below it the case is `wrong_output`."""
    repeat_acceptance_rate: Share | None = None
    """The same, over the one prompt that repeats itself. That is where an n-gram drafter has something to find."""
    preemption: bool = False
    """A request must be preempted. Otherwise the case is a `fallback`."""
    effective: dict[str, Any] = {}
    """Values that the workers must report, such as `proposer`. Another value is a `fallback`."""
    arguments: Many[str] = []
    """Engine arguments, such as `additional_config.fuse_moe`, that the case's `checks` show to be at work."""


class Settings(EngineSettings):
    env: Variables = {}
    """Environment variables of the engine."""
    requires: Requires = Requires()
    stage: Annotated[Stage, one_of("stage", get_args(Stage))] = "generate"
    """`config` resolves vLLM's configuration and stops. A case with a `call` block has the stage `call`."""
    entrypoint: Annotated[Literal["offline", "server"], one_of("entrypoint", ENTRYPOINTS)] = "offline"
    """`vllm.LLM`, or `vllm serve` through its OpenAI API."""
    timeouts: Timeouts = Timeouts()
    judge: JudgeSettings = JudgeSettings()
    memory: MemoryGate = MemoryGate()
    workload: WorkloadSettings = WorkloadSettings()
    speed: SpeedSettings = SpeedSettings()
    checks: Many[Annotated[str, AfterValidator(check_name)]] = []
    """Functions of your own, as `file.py:function` from the matrix's folder. Each gets the engine, and asserts."""
    prove: Proof = Proof()
    fallback_logs: Many[Pattern] = []
    """A log line that matches one of these makes the case a `fallback`."""
    compile_cache: Annotated[Literal["any", "cold", "warm"], one_of("compile_cache", ["any", "cold", "warm"])] = "any"
    """`cold` compiles afresh. `warm` builds twice and judges the second engine, which must load from the cache."""
    contract: bool = False
    """Run a plugin's code without its hardware."""
    stubs: Stubs = {}
    """`package.module` or `package.module:attribute`, to what replaces it before anything is imported."""
    late: Late = Late()
    prepare: Calls = {}
    """Calls that make named values, in order. An error here is never a refusal."""
    assign: Assignments = {}
    """Attributes to set before the call, such as `config.cache_config.block_size`."""
    call: ContractCall | None = None
    """The call under test. Its value is `$result`."""
    then: FollowUps = {}
    """Calls that make more named values after it."""
    check: ContractCheck = ContractCheck()

    def scripted(self) -> bool:
        """Whether the case runs a plugin's code in place of an engine."""
        blocks = self.stubs, self.late.env, self.late.stubs, self.prepare, self.assign, self.call, self.then
        return self.contract or self.stage == "call" or any(blocks) or not self.check.empty()

    def names_used(self) -> set[str]:
        """The named values that the case refers to. The stage `config` makes `config` in any event."""
        steps = self.model_dump(include={"prepare", "assign", "call", "then"})
        paths = [*references([steps, self.check.values]), *self.assign, *self.check.values]
        return names(paths) | (set() if self.call else {"config"})

    def given(self) -> dict[str, Any]:
        """The settings that were written, as plain data for `merge`."""
        return self.model_dump(exclude_unset=True, include=set(Settings.model_fields))


def with_implied_stage(given: dict[str, Any]) -> dict[str, Any]:
    """A case's merged settings, with the stage that they imply if none is written."""
    if "stage" not in given and ("call" in given or given.get("contract")):
        return {**given, "stage": "call" if "call" in given else "config"}
    return given


def stubbed(given: Mapping[str, Any]) -> list[str]:
    """The name of everything that a case's merged settings replace."""
    return list({**given.get("stubs", {}), **given.get("late", {}).get("stubs", {})})


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Lay mappings over one another. Nested mappings merge, and otherwise the last value wins."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            below = merged.get(key)
            merged[key] = merge(below if isinstance(below, dict) else {}, value) if isinstance(value, dict) else value
    return merged
