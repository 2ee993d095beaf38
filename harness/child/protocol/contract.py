"""The messages of a contract case. docs/reference/plugins.md says what each part of a script means."""

from __future__ import annotations

from dataclasses import dataclass, field

from .common import Job
from .engine import Configuration, Modes
from .wire import Arguments, Data, Message


@dataclass(frozen=True)
class StubSpec(Message):
    missing: bool = False
    is_value: bool = False
    """Null is a value too."""
    value: Data = None
    returns: Data = None
    makes: StubSpec | None = None
    raises: str | None = None
    """The exception's class, as `module:Class`."""
    message: str = ""
    has: dict[str, StubSpec] = field(default_factory=dict)


@dataclass(frozen=True)
class Call(Message):
    target: str | None
    args: list[Data]
    kwargs: dict[str, Data]
    within: str | None
    unless_fallback: bool


@dataclass(frozen=True)
class Wanted(Message):
    """A value to read afterwards."""

    path: str
    expected: Data
    needs: list[str]
    """The named values that must exist for it to be read."""


@dataclass(frozen=True)
class ContractImports(Job):
    """What a fork server does once for every `ContractJob` that has the same."""

    module = "contract"
    stubs: dict[str, StubSpec]
    vllm: bool
    target_module: str | None


@dataclass(frozen=True)
class ContractJob(Job):
    module = "contract"
    imports: ContractImports
    platform: str
    import_only: bool
    configures: bool
    arguments: Arguments
    modes: Modes
    late_env: dict[str, str | None]
    late_stubs: dict[str, StubSpec]
    prepare: dict[str, Call]
    assign: dict[str, Data]
    call: Call | None
    then: dict[str, Call]
    values: list[Wanted]
    fallback_logs: list[str]
    variables: list[str]


@dataclass(frozen=True)
class Found(Message):
    path: str
    expected: Data
    value: Data = None
    error: str | None = None
    """Why it cannot be read."""


@dataclass(frozen=True)
class Seen(Message):
    """What the call under test left behind, whether it returned or raised."""

    values: list[Found]
    variables: dict[str, str | None]
    logs: list[tuple[str, str]]
    """Each line with its level."""
    arguments: Arguments | None
    configuration: Configuration | None
    """Only where resolving it was the call under test."""
