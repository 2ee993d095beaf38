"""The settings that a case runs with. The matrix, a variant and an `include` entry can each give any of them.

A *case* is one test from a *matrix*, a YAML file of axes. A *variant* is a named group of settings that is one value of
an axis. A *unit* is one card or chip. A *workload* is a set of requests and the check of their output. The *reference*
is the trusted model that output is compared with. `fallback` is the status of a case in which vLLM ran something other
than what was asked.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from harness.matrix.durations import seconds_in
from harness.matrix.schema.block import Block, Many, Name, Pattern, Text, Variables, as_list, fold_keys, one_of
from harness.matrix.schema.checks import check_name
from harness.matrix.schema.contract import (
    Assignments,
    Calls,
    ContractCall,
    ContractCheck,
    FollowUps,
    LateSettings,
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

CONTRACT_KEYS = frozenset({"contract", "stubs", "late", "prepare", "assign", "call", "then", "check"})
"""The settings of a contract case, which calls a plugin's code in place of building an engine."""


def _specifier(text: str | None) -> str:
    """Return a version range in pip's syntax. `0.11` means `==0.11.*`, and no text or `*` means any version."""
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
    """Whether `version` is in a range. Pre-releases can match. A malformed version fails any stated range."""
    try:
        return not specifier or SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except InvalidVersion:
        return False


def satisfies_all(installed: Mapping[str, str], ranges: Mapping[str, str | None]) -> bool:
    """Whether each package in `ranges` is installed, with a version in its range."""
    return all(name in installed and satisfies(installed[name], specifier or "") for name, specifier in ranges.items())


def _bytes(size: Any) -> int:
    """Return the bytes in a size such as `20GB`, `1.5 TiB` or `512m`. A number without a unit counts bytes."""
    typed = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not typed:
        raise Mistake(f"{size!r} is not a size; write it like '20GB' or '24GiB'")
    number, prefix, binary = typed.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    count: int = round(float(number) * (1024 if binary else 1000) ** power)
    # `memory: 20` probably means 20GB. Read as 20 bytes, it would silently require nothing.
    if count < 10**6:
        raise Mistake(f"{size!r} is less than 1MB; write a size with its unit, like '20GB'")
    return count


def _growth(share: Any) -> float:
    """Return the fraction that `0.2` or `20%` stands for."""
    typed = re.fullmatch(r"(\d{0,6}\.?\d{1,9}) *(%?)", str(share).strip())
    value = float(typed[1]) / (100 if typed[2] else 1) if typed else 0
    # `threshold: 20` probably means 20%. Read as 2000%, it would silently let every slowdown pass.
    if not 0 < value <= 2:
        raise Mistake(f"{share!r} is not a share above 0 and up to 200%; write it like 0.2, or like '20%'")
    return value


def _duration(typed: Any) -> float:
    try:
        return seconds_in(str(typed))
    except ValueError as error:
        raise Mistake(str(error)) from None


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


Range = Annotated[Text | None, AfterValidator(_specifier)]
Size = Annotated[int, BeforeValidator(_bytes), WithJsonSchema({"type": ["string", "integer"]})]
Growth = Annotated[float, BeforeValidator(_growth), WithJsonSchema({"type": ["string", "number"]})]
Duration = Annotated[Positive, BeforeValidator(_duration), WithJsonSchema({"type": ["string", "number"]})]
BatchSize = Annotated[int, Field(ge=1, le=1024)]
Packages = Annotated[dict[str, Range], BeforeValidator(_packages), AfterValidator(fold_keys)]


class Requires(Block):
    """What a case needs. Where any of it is missing, the case skips and says so."""

    packages: Packages = {}
    """The version range of each required package, by the name of its distribution or module."""
    device_count: Annotated[int, Field(ge=1)] = 1
    """The least number of units. Those that the tensor, pipeline and data parallel sizes need are required anyway."""
    capability: Range = ""
    """The device's compute capability, such as `9.0` or `>=8.0`."""
    memory: Size | None = None
    """The total memory that each unit must have, such as `20GB` or `24GiB`."""
    device: Many[Annotated[Name, AfterValidator(device_name)]] = []
    """The case runs only on these devices."""
    platform_plugin: Annotated[str, AfterValidator(str.lower)] | None = None
    """A vLLM platform plugin must have this word in its entry point or its distribution's name.

    If the package `torch_WORD` is installed, any platform plugin is accepted.
    """


class Timeouts(Block):
    """The time limit of each phase of a case, in seconds."""

    fetch: Positive = 1800
    """For downloading the models."""
    build: Positive = 900
    """Importing vLLM, resolving its configuration and building the engine each get this long."""
    generate: Positive = 300
    shutdown: Positive = 30
    memory: Annotated[float, Field(ge=0, le=1e7)] = 120
    """For the device's memory to become free, before the case and again after it."""
    score: Positive = 900
    """For the reference to score the output."""
    hook: Positive = 600
    """For each call of a hook in a conftest.py or a plugin."""


class JudgeSettings(Block):
    """How the output is scored. Tolerances are in nats, and default by dtype and quantisation."""

    reference: Annotated[Literal["transformers", "eager"], one_of("reference", ["transformers", "eager"])] = (
        "transformers"
    )
    """What the output is compared with: Transformers in float32 on the host, or the same engine in eager mode."""
    model: str | None = None
    """Score with this model, such as the unquantised original."""
    max_gap: Positive | None = None
    """The limit on a generated token's gap: how far its logprob is below that of the reference's best token."""
    max_request_gap: Positive | None = None
    """The limit on the sum of those gaps over one request."""
    max_logprob_error: Positive | None = None
    """The limit on the median difference between one token's logprobs and the reference's."""
    mean_logprob_error: Positive | None = None
    """The limit on the mean difference from the reference's logprobs over one named part (step) of the workload."""
    max_vector_error: Positive | None = None
    """How far a pooling model's vector may be from the reference's. This limit is not in nats."""


class MemoryGate(Block):
    """How far a device's memory use must fall before a case starts. By default, to its level at the run's start."""

    threshold_ratio: Share | None = None
    """Used memory is at most this share of the total."""
    threshold_bytes: Annotated[int, Field(ge=0)] | None = None
    """Used memory is at most this many bytes."""
    shm_bytes: Annotated[int, Field(ge=0)] | None = None
    """The free space that `/dev/shm` must have."""


class WorkloadSettings(Block):
    """Which requests the engine gets."""

    run: Many[Annotated[str, AfterValidator(workload_name)]] = []
    """The workloads to run. A `workload` axis sets this. By default the case's model and arguments decide."""
    prompts: Annotated[Many[Annotated[Text, Field(min_length=1)]], Field(max_length=MAX_PROMPTS)] = []
    """Your own prompts. The `text` workload sends them in an extra step, and judges the output as usual."""
    seed: Annotated[int, Field(ge=0, le=10**6)] = 0
    """The seed for the generated prompts, for sampling and for the LoRA adapters."""
    duration: Duration | None = None
    """A time such as `30m`. It makes `traffic` a soak, which goes on with new seeds for so long."""
    shrink: bool = True
    """Use the harness's own context, batch, step budget and graph sizes, and not vLLM's, unless `engine` sets them."""
    ranks: Annotated[Literal["busy", "idle", "uneven"], one_of("ranks", ["busy", "idle", "uneven"])] = "busy"
    """Under data parallelism, the last rank gets every request (`busy`), none (`idle`), or short ones (`uneven`)."""


class SpeedSettings(Block):
    """The settings of the `speed` workload."""

    threshold: Growth = 0.2
    """By what share, such as `0.2` or `20%`, a time or the peak memory may exceed that of the baseline run."""
    batch_sizes: Annotated[Many[BatchSize], Field(min_length=1, max_length=16)] = [1, 4, 5, 8]
    """The batch sizes at which decoding is timed. The default has 5 because vLLM captures no graph of that size."""


class Proof(Block):
    """Evidence that a feature really worked. The output cannot show this, since it is right without the feature too."""

    acceptance_rate: Share | None = None
    """The least share of draft tokens that are accepted. Below it the case is `wrong_output`."""
    repeat_acceptance_rate: Share | None = None
    """The least accepted share for the one prompt that repeats itself, where an n-gram drafter can find matches."""
    preemption: bool = False
    """A request must be preempted. Otherwise the case is a `fallback`."""
    effective: dict[str, Any] = {}
    """Values that the workers must report, such as the speculative `proposer`. Another value is a `fallback`."""
    arguments: Many[str] = []
    """Engine arguments, such as `additional_config.fuse_moe`, that the case's `checks` show to be at work."""


class RoleSettings(EngineSettings):
    """What one engine of a pair has besides the case's own settings. A value here replaces the case's."""

    env: Variables = {}
    """Environment variables of this engine."""

    @model_validator(mode="after")
    def _has_no_model(self) -> RoleSettings:
        if self.model:
            raise Mistake("both roles run the same model, so name it beside 'roles' and not in a role")
        return self


class Roles(Block):
    """Two engines, joined by the KV connector in their `kv_transfer_config`. Each request goes through both."""

    prefill: RoleSettings = RoleSettings()
    """It computes each prompt's KV cache."""
    decode: RoleSettings = RoleSettings()
    """It loads that cache, and generates."""


class Settings(EngineSettings):
    """Everything that a case runs with."""

    env: Variables = {}
    """Environment variables of the engine."""
    roles: Roles | None = None
    """A prefill engine and a decode engine in place of one engine."""
    requires: Requires = Requires()
    stage: Annotated[Stage, one_of("stage", get_args(Stage))] = "generate"
    """`config` resolves vLLM's configuration and stops. A case with a `call` block has the stage `call`."""
    entrypoint: Annotated[Literal["offline", "server"], one_of("entrypoint", ENTRYPOINTS)] = "offline"
    """`offline` uses `vllm.LLM`, and `server` uses `vllm serve` through its OpenAI API."""
    timeouts: Timeouts = Timeouts()
    judge: JudgeSettings = JudgeSettings()
    memory: MemoryGate = MemoryGate()
    workload: WorkloadSettings = WorkloadSettings()
    speed: SpeedSettings = SpeedSettings()
    checks: Many[Annotated[str, AfterValidator(check_name)]] = []
    """Your own test functions, as `file.py:function` from the matrix's folder. Each is called with the engine."""
    prove: Proof = Proof()
    fallback_logs: Many[Pattern] = []
    """A log line that matches one of these makes the case a `fallback`."""
    compile_cache: Annotated[Literal["any", "cold", "warm"], one_of("compile_cache", ["any", "cold", "warm"])] = "any"
    """`cold` compiles afresh. `warm` builds two engines and tests the second, which must load from the cache."""
    contract: bool = False
    """Run a plugin's code without its hardware."""
    stubs: Stubs = {}
    """The stub for each `package.module` or `package.module:attribute`. It is set before anything is imported."""
    late: LateSettings = LateSettings()
    prepare: Calls = {}
    """Calls that run in order before the call under test. `$NAME` is each one's result. None may raise."""
    assign: Assignments = {}
    """Attributes to set before the call, such as `config.cache_config.block_size`."""
    call: ContractCall | None = None
    """The call under test. Its value is `$result`."""
    then: FollowUps = {}
    """Calls that run after the call under test. `$NAME` is each one's result."""
    check: ContractCheck = ContractCheck()
    """What must be true after a contract case's calls."""

    def is_contract_case(self) -> bool:
        """Whether the case runs a plugin's code in place of an engine."""
        blocks = self.stubs, self.late.env, self.late.stubs, self.prepare, self.assign, self.call, self.then
        return self.contract or self.stage == "call" or any(blocks) or not self.check.empty()

    def reasoning_parser(self) -> str | None:
        """The name of the case's reasoning parser. vLLM takes it in two places."""
        places = self.engine, self.engine.get("structured_outputs_config")
        return next(filter(None, (each.get("reasoning_parser") for each in places if isinstance(each, dict))), None)

    def names_used(self) -> set[str]:
        """Return each `$name` that a contract case uses. A case without a `call` always uses `config`."""
        calls = self.model_dump(include={"prepare", "assign", "call", "then"})
        paths = [*references([calls, self.check.values]), *self.assign, *self.check.values]
        return names(paths) | (set() if self.call else {"config"})

    def as_written(self) -> dict[str, Any]:
        """Return only the settings that were written, without defaults, as plain data for `merge`."""
        return self.model_dump(exclude_unset=True, include=set(Settings.model_fields))


def with_implied_stage(given: dict[str, Any]) -> dict[str, Any]:
    """Return a case's merged settings, with the `stage` that `call` or `contract` implies if none is written."""
    if "stage" not in given and ("call" in given or given.get("contract")):
        return {**given, "stage": "call" if "call" in given else "config"}
    return given


def stubbed(given: Mapping[str, Any]) -> list[str]:
    """Return the names of the modules and attributes that a case's merged settings replace with stubs."""
    return list({**given.get("stubs", {}), **given.get("late", {}).get("stubs", {})})


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge mappings into a new one. Nested mappings are merged too. For any other value, the last layer wins."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            old = merged.get(key)
            merged[key] = merge(old if isinstance(old, dict) else {}, value) if isinstance(value, dict) else value
    return merged
