"""The pydantic models of a whole matrix file, of its `expect` rules and of its device declarations.

A *case* is one test. It has one *label*, the name of a value, on each axis of its matrix file. A *variant* is a named
group of settings that is one value of an axis. A *unit* is one card or chip. Among a case's statuses, `fallback` means
that vLLM ran something other than what was asked, `rejected` that vLLM refused on purpose, and `blocked` that the case
could not be tested.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from harness.matrix.schema.block import Block, Many, Name, Pattern, Text, Variables, each_item, fold_keys, one_of
from harness.matrix.schema.engine_settings import EngineSettings
from harness.matrix.schema.labels import mode_name
from harness.matrix.schema.settings import Packages, Settings
from harness.matrix.vocabulary import AUTO, MODE_AXES, NO_VERDICT, STATUSES, WORKING, Status
from harness.matrix.yaml_file.key_paths import option_name
from harness.matrix.yaml_file.source import Mistake


def _axis_names(mapping: dict[str, Any]) -> dict[str, Any]:
    """Give each key one spelling, so that the axis `max_model_len` may also be written `--max-model-len`."""
    return fold_keys(mapping, spelling=option_name)


Selector = Annotated[dict[str, Any], AfterValidator(_axis_names)]
"""Selects cases. Each axis maps to a label, or to a list of labels of which any one matches."""


def _effective(key: str, value: Any) -> Any:
    """Spell a backend or mode in a rule's `effective` as vLLM's workers report it."""
    if key not in MODE_AXES or value is None:
        return value
    # `mode_name` is not used for a backend: it would keep a short name such as `FA2`, and might refuse a vendor's.
    name = str(value).upper() if key == "backend" else mode_name(key, str(value))
    if name.lower() == AUTO:
        raise Mistake(f"{AUTO!r} leaves the choice to vLLM; under 'effective', name what vLLM chose")
    return name


class ExpectedError(Block):
    """The error must have this type, or derive from it, and its message must match."""

    type: str | None = None
    match: Pattern | None = None
    """A regular expression, searched for in the message."""

    @model_validator(mode="after")
    def _says_something(self) -> ExpectedError:
        if not self.type and not self.match:
            raise Mistake("'error' needs 'type' or 'match'")
        return self


class Rule(Block):
    """What some cases are expected to do. The last matching rule wins."""

    # A file may have thousands of rules, and without `default_factory` pydantic would deep-copy the default for each.
    when: Selector = Field(default_factory=dict)
    versions: Packages = Field(default_factory=dict)
    """The rule applies only where these package versions are installed."""
    status: Annotated[Status, one_of("status", STATUSES)]
    effective: Annotated[dict[str, Any], AfterValidator(_axis_names), each_item(_effective)] = Field(
        default_factory=dict
    )
    """The values that the engine must really have used. If it changed any other value, the case fails."""
    fallbacks: Many[Pattern] = Field(default_factory=list)
    """Regular expressions for other fallbacks, such as a logged warning. Each must match a fallback of the case."""
    error: ExpectedError | None = None
    """The error that the case must end with. The status `rejected` requires it."""
    reason: Text | None = None
    basis: Annotated[Literal["measured", "source"], one_of("basis", ["measured", "source"])] | None = None
    """`source` marks an expectation that comes from reading the code alone."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Rule:
        if self.status in NO_VERDICT:  # These statuses mean that the case was not tested.
            raise Mistake(f"{self.status!r} cannot be expected; to skip a case, use 'requires'", "status")
        if self.status == "rejected" and self.error is None:
            raise Mistake("'rejected' needs 'error', with the refusal's 'type' or 'match'", "status")
        if self.status in WORKING and self.error is not None:  # `WORKING` is `supported` and `fallback`.
            raise Mistake(f"a {self.status!r} case has no error; did you mean 'rejected'?", "error")
        if self.fallbacks and self.status != "fallback":
            raise Mistake(
                f"only a 'fallback' rule lists 'fallbacks', and this one expects {self.status!r}", "fallbacks"
            )
        return self


class KnownErrors(Block):
    """Regular expressions for a runtime's messages, by what they mean. They are tried before the built-in ones."""

    hardware_fault: Many[Pattern] = []
    """The hardware has failed. The case is `blocked`, and no further case runs on its units."""
    unavailable: Many[Pattern] = []
    """The device cannot be used at the moment, for example because it is busy. The case is `blocked`."""
    out_of_memory: Many[Pattern] = []
    crash: Many[Pattern] = []
    """The case is `crashed`, even if the message reads like a refusal."""


class DeviceDeclaration(EngineSettings):
    """A new device, or new fields for a built-in one."""

    platform: Annotated[str, AfterValidator(str.lower)] | None = None
    """The vLLM platform that must be active: its device type or its class's name. The default is the device's name."""
    visible_env: Many[Name] | None = None
    """The environment variables that choose the visible units, as `CUDA_VISIBLE_DEVICES` does."""
    query: Many[Text] | None = None
    """A command that prints a JSON list of units, each with `id`, `name`, `total_bytes` and `used_bytes`."""
    env: Variables = {}
    eager: bool | None = None
    """Run eagerly unless the case asks for a graph or compile mode."""
    errors: KnownErrors = KnownErrors()
    tuning_env: Many[Name] = []
    """Prefixes of the runtime's environment variables. The results record each such variable that is set."""


Declarations = Annotated[dict[str, DeviceDeclaration], AfterValidator(fold_keys)]


class DevicesFile(Block):
    """A folder's `devices.yaml`."""

    devices: Declarations = {}


def _axis_kind(value: Any) -> str:
    return "<variants>" if isinstance(value, dict) else "<list>"


Axis = Annotated[
    Annotated[Many[Any], Tag("<list>")] | Annotated[dict[str, Settings], Tag("<variants>")], Discriminator(_axis_kind)
]


def _drop_empty(items: Any) -> Any:
    return [item for item in items if item is not None] if isinstance(items, list) else items


class MatrixDefinition(Settings):
    """A matrix of vllm-matrix."""

    name: Annotated[str, Field(pattern=r"^[\w./-]+$")] | None = None
    """Names the matrix in results. The default is the file's path below `matrices`, without its suffix."""
    description: Text | None = None
    axes: Annotated[dict[str, Axis], AfterValidator(_axis_names)]
    """Each axis is a list of values or a mapping of labelled variants. `device` is required."""
    exclude: Annotated[Many[Selector], BeforeValidator(_drop_empty)] = []
    include: Annotated[Many[Selector], BeforeValidator(_drop_empty)] = []
    """Extra cases, which are added after `exclude` has been applied."""
    expect: Annotated[Many[Rule], BeforeValidator(_drop_empty)] = []
    devices: Declarations = {}
    """Device declarations. Their fields override those in the folder's `devices.yaml`."""

    def without_rules(self) -> dict[str, Any]:
        """Return the file as plain data without `expect`, which gives no setting or label and may be very long."""
        return self.model_dump(exclude_unset=True, exclude={"expect"})
