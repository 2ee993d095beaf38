"""The messages of a contract case, which calls a plugin's code without building an engine.

Most fields carry the matrix setting of the same name. docs/reference/plugins.md explains those.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .common import Job
from .engine import Configuration, Modes
from .wire import Arguments, Data, Message


@dataclass(frozen=True)
class StubSpec(Message):
    """A stub as the matrix declares it."""

    missing: bool = False
    is_value: bool = False
    """The stub is the plain `value`, and not a callable object. `value` cannot show this, as it may be None."""
    value: Data = None
    returns: Data = None
    makes: StubSpec | None = None
    raises: str | None = None
    """The exception's class, as `module:Class`."""
    message: str = ""
    has: dict[str, StubSpec] = field(default_factory=dict)


@dataclass(frozen=True)
class CallSpec(Message):
    """A call as the matrix declares it. Its strings may be references, such as `$config`."""

    target: str | None
    args: list[Data]
    kwargs: dict[str, Data]
    within: str | None
    unless_fallback: bool


@dataclass(frozen=True)
class ValueToRead(Message):
    """A value that the case checks after the call."""

    path: str
    expected: Data
    needs: list[str]
    """The named values that its path and its expected value refer to. It is read only if they all exist."""


@dataclass(frozen=True)
class ContractImports(Job):
    """What a fork server imports in advance. Contract cases with equal imports share a server."""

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
    """The case's requirements are not met, so the child only checks that the plugin can be imported."""
    configures: bool
    """The case uses `config`, so the child must have vLLM resolve the configuration."""
    arguments: Arguments
    modes: Modes
    late_env: dict[str, str | None]
    late_stubs: dict[str, StubSpec]
    prepare: dict[str, CallSpec]
    assign: dict[str, Data]
    call: CallSpec | None
    then: dict[str, CallSpec]
    values: list[ValueToRead]
    fallback_logs: list[str]
    variables: list[str]
    """The environment variables to report after the call."""


@dataclass(frozen=True)
class ValueRead(Message):
    """The value that was found for a `ValueToRead`."""

    path: str
    expected: Data
    value: Data = None
    error: str | None = None
    """Why the value could not be read."""


@dataclass(frozen=True)
class ContractReport(Message):
    """The child's report after the call under test, whether that returned or raised."""

    values: list[ValueRead]
    variables: dict[str, str | None]
    logs: list[tuple[str, str]]
    """The level and the text of each line that the call logged or printed."""
    arguments: Arguments | None
    configuration: Configuration | None
    """Set only if the case has no `call`, so that resolving the configuration is what it tests."""
