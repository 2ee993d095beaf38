"""The shape of a matrix file."""

from __future__ import annotations

from collections import Counter
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from harness.matrix.schema.block import Block, Many, Pattern, Text, Variables, each_item, fold_keys, one_of
from harness.matrix.schema.engine_settings import EngineSettings
from harness.matrix.schema.labels import mode_name
from harness.matrix.schema.settings import Packages, Settings
from harness.matrix.vocabulary import AUTO, MODE_AXES, NO_VERDICT, STATUSES, WORKING, Status
from harness.matrix.yaml_file.key_paths import option_name
from harness.matrix.yaml_file.source import Mistake


def _axis_names(mapping: dict[str, Any]) -> dict[str, Any]:
    """An axis may be spelt as the option of `vllm serve` is."""
    named = {option_name(key): value for key, value in mapping.items()}
    if len(named) < len(mapping):
        twice = next(name for name, count in Counter(map(option_name, mapping)).items() if count > 1)
        raise Mistake(f"the key {twice!r} is given twice", twice)
    return named


Selector = Annotated[dict[str, Any], AfterValidator(_axis_names)]
"""Axis name to a label, or to a list that means any of them."""


def _effective(key: str, value: Any) -> Any:
    if key not in MODE_AXES or value is None:
        return value
    # A vendor's backend may be close to one of vLLM's, and a preset's name is not what the workers report.
    name = str(value).upper() if key == "backend" else mode_name(key, str(value))
    if name.lower() == AUTO:
        raise Mistake(f"{AUTO!r} is a request, never what ran")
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

    # A file may have thousands, and pydantic would copy a plain default deeply for each.
    when: Selector = Field(default_factory=dict)
    versions: Packages = Field(default_factory=dict)
    """The rule holds only with these package versions."""
    status: Annotated[Status, one_of("status", STATUSES)]
    effective: Annotated[dict[str, Any], AfterValidator(_axis_names), each_item(_effective)] = Field(
        default_factory=dict
    )
    """What must have run. A requested value that changed and is not listed fails the case."""
    fallbacks: Many[Pattern] = Field(default_factory=list)
    """Regular expressions for the fallbacks that are no changed value, such as a logged one. Each must find one."""
    error: ExpectedError | None = None
    """Required for `rejected`."""
    reason: Text | None = None
    basis: Annotated[Literal["measured", "source"], one_of("basis", ["measured", "source"])] | None = None
    """`source` marks an expectation that comes from reading the code alone."""

    @model_validator(mode="after")
    def _can_hold(self) -> Rule:
        if self.status in NO_VERDICT:
            raise Mistake(f"{self.status!r} is no verdict, so it cannot be expected; use 'requires'", "status")
        if self.status == "rejected" and self.error is None:
            raise Mistake("'rejected' needs 'error', with the refusal's 'type' or 'match'", "status")
        if self.status in WORKING and self.error is not None:
            raise Mistake(f"a {self.status!r} case has no error; did you mean 'rejected'?", "error")
        if self.fallbacks and self.status != "fallback":
            raise Mistake(
                f"only a 'fallback' rule lists 'fallbacks', and this one expects {self.status!r}", "fallbacks"
            )
        return self


class KnownErrors(Block):
    """Regular expressions for a runtime's messages, by what they mean. They are tried before the built-in ones."""

    hardware_fault: Many[Pattern] = []
    """The case is `blocked`, and its units take no more cases."""
    unavailable: Many[Pattern] = []
    """The machine's state is to blame, such as a busy card. The case is `blocked`."""
    out_of_memory: Many[Pattern] = []
    crash: Many[Pattern] = []
    """Never a refusal, whatever else the message says."""


class DeviceDeclaration(EngineSettings):
    """A new device, or new fields for a built-in one."""

    platform: Annotated[str, AfterValidator(str.lower)] | None = None
    """The vLLM platform that must be active: its device type or its class's name. The default is the device's name."""
    visible_env: Many[str] | None = None
    """The variables that list the visible units' ids."""
    query: Many[Text] | None = None
    """A command that prints a JSON list of units, each with `id`, `name`, `total_bytes` and `used_bytes`."""
    env: Variables = {}
    eager: bool | None = None
    """Run eagerly unless the case asks for a graph or compile mode."""
    errors: KnownErrors = KnownErrors()
    tuning_env: Many[Annotated[str, Field(min_length=1)]] = []
    """How the names of its runtime's variables start. Those that are set are recorded with the results."""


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
    """Whole extra cases, added after `exclude`."""
    expect: Annotated[Many[Rule], BeforeValidator(_drop_empty)] = []
    devices: Declarations = {}
    """Laid over those of the folder's `devices.yaml`."""

    def without_rules(self) -> dict[str, Any]:
        """What was written, as plain data. Rules add no setting and no label, and there may be thousands."""
        return self.model_dump(exclude_unset=True, exclude={"expect"})
