"""The messages of a contract case: a test that calls a plugin's code without building an engine.

pytest's process sends a `ContractJob` to a child process, which answers with a `ContractReport`. Most fields carry the
setting of the same name in the matrix, the YAML file that declares the case. docs/reference/plugins.md explains those.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .common import Job
from .engine import Configuration, Modes
from .wire import Arguments, Data, Message


@dataclass(frozen=True)
class StubSpec(Message):
    """A stand-in for a module or an attribute, as the matrix declares it."""

    missing: bool = False
    """The module fails to import, or the attribute is absent."""
    is_value: bool = False
    """The stub is the plain `value`, and not a callable object. `value` cannot show this, as it may be None."""
    value: Data = None
    returns: Data = None
    makes: StubSpec | None = None
    """Another stub, which a call returns in place of the plain data in `returns`."""
    raises: str | None = None
    """The exception's class, as `module:Class`."""
    message: str = ""
    has: dict[str, StubSpec] = field(default_factory=dict)
    """The stub's attributes."""


@dataclass(frozen=True)
class CallSpec(Message):
    """A call as the matrix declares it. Its strings may refer to the case's named values, such as `$config`."""

    target: str | None
    args: list[Data]
    kwargs: dict[str, Data]
    within: str | None
    """A context manager to make the call in."""
    unless_fallback: bool
    """Leave this call out if the call under test logged a line that matches `ContractJob.fallback_logs`."""


@dataclass(frozen=True)
class ValueToRead(Message):
    """A value that the case checks after the call."""

    path: str
    expected: Data
    needs: list[str]
    """The named values that its path and its expected value refer to. It is read only if they all exist."""


@dataclass(frozen=True)
class ContractImports(Job):
    """What is imported before the call. Cases with equal imports can run in forks of one process."""

    module = "contract"
    stubs: dict[str, StubSpec]
    vllm: bool
    """Whether to import vLLM and load its plugins."""
    target_module: str | None
    """The module of the function under test."""


@dataclass(frozen=True)
class ContractJob(Job):
    module = "contract"
    imports: ContractImports
    platform: str
    """The name of the platform on which vLLM must start."""
    import_only: bool
    """The case's requirements are not met, so the child only checks that the plugin can be imported."""
    configures: bool
    """The case uses `config`, so the child must have vLLM resolve the configuration."""
    arguments: Arguments
    modes: Modes
    """The requested attention backend, graph mode and compilation mode."""
    late_env: dict[str, str | None]
    late_stubs: dict[str, StubSpec]
    """These stubs, and the environment variables in `late_env`, are put in place after the imports."""
    prepare: dict[str, CallSpec]
    """The calls to make first. Each result becomes a named value."""
    assign: dict[str, Data]
    """New values for attributes, by their paths."""
    call: CallSpec | None
    """The call under test."""
    then: dict[str, CallSpec]
    """The calls to make afterwards."""
    values: list[ValueToRead]
    fallback_logs: list[str]
    """Patterns of log lines which show that the plugin did something other than what was asked."""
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
