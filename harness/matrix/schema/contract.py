"""The settings of a contract case, which calls a plugin's code in place of building an engine.

A *case* is one test. A contract case replaces the vendor's libraries with stubs, makes one call, and checks the values
and log lines that result. A *reference* names an object, as `$name.attribute` or `$package.module:attribute`.
docs/reference/plugins.md describes the keys.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, ModelWrapValidatorHandler, model_validator

from harness.matrix.schema.block import Block, Many, Pattern, Text, Variables, each_item, one_of
from harness.matrix.yaml_file.source import Mistake

BUILT_IN_NAMES = ("platform", "config", "model", "calls", "result", "error")
"""The names that a case can use as `$name` without defining them."""

_DOTTED = r"\w+(\.\w+)*"
_IMPORTED = re.compile(rf"{_DOTTED}:{_DOTTED}")  # package.module:attribute
_NAMED = re.compile(r"\w+(\.[^.]+)*")  # name.attribute

Level = Literal["debug", "info", "warning", "error", "critical", "print"]


def _reference(text: str) -> str:
    if not (_IMPORTED.fullmatch(text.removeprefix("$")) or (text.startswith("$") and _NAMED.fullmatch(text[1:]))):
        raise Mistake(f"{text!r} names nothing; write 'package.module:attribute' or '$name.attribute'")
    return "$" + text.removeprefix("$")


def _value_path(path: str, value: Any) -> Any:
    _reference("$" + path)
    return value


def _attribute_path(path: str, value: Any) -> Any:
    if ":" in path or path.startswith("platform."):
        raise Mistake(f"{path!r} is the plugin's own; replace it under 'stubs', so that the report shows it")
    if "." not in path:
        raise Mistake(f"{path!r} is no attribute; write it like 'config.cache_config.block_size'")
    return _value_path(path, value)


def _new_name(name: str, value: Any) -> Any:
    if name in BUILT_IN_NAMES or not name.isidentifier():
        raise Mistake(f"{name!r} cannot name a value: use a word other than {', '.join(BUILT_IN_NAMES)}")
    return value


def _stub_of(name: str, stub: StubSettings) -> StubSettings:
    if not re.fullmatch(rf"{_DOTTED}(:{_DOTTED})?", name):
        raise Mistake(f"{name!r} is neither 'package.module' nor 'package.module:attribute'")
    if ":" not in name and stub.model_fields_set - {"has", "missing"}:
        raise Mistake(f"{name!r} is a module, which takes only 'has' or 'missing'; an attribute follows a ':'")
    return stub


Reference = Annotated[str, AfterValidator(_reference)]


class ContractCall(Block):
    """A function call. In its arguments, `$name.attribute` and `$module:attribute` are objects, and `$$` is `$`."""

    target: Reference | None = None
    """`package.module:function`, or a method of a named value, such as `$platform.use_all_gather`."""
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    within: Reference | None = None
    """A context manager to make the call in."""


class FollowUpCall(ContractCall):
    """A call that is made after the call under test."""

    unless_fallback: bool = False
    """Leave this call out, and the checks of its value, if the call under test logged one of `fallback_logs`."""


class StubError(Block):
    """The exception that a stub raises."""

    type: Annotated[str, AfterValidator(lambda name: name if ":" in name else f"builtins:{name}")]
    """A built-in exception, or `package.module:Class`."""
    message: Text = ""


class StubSettings(Block):
    """Stands in for a module or an attribute. Its calls are listed in `$calls`."""

    missing: bool = False
    """Importing the module fails, or the attribute is not there."""
    value: Any = None
    """The attribute is replaced by this plain data."""
    returns: Any = None
    """Calling the stub returns this plain data."""
    makes: StubSettings | None = None
    """Calling the stub returns this other stub."""
    raises: StubError | None = None
    """Calling the stub raises this exception."""
    has: dict[str, StubSettings] = {}
    """The stub's attributes. It has no others."""

    @model_validator(mode="wrap")
    @classmethod
    def _one_behaviour(cls, data: Any, handler: ModelWrapValidatorHandler[StubSettings]) -> StubSettings:
        stub = handler(data)
        if isinstance(data, dict) and "value" in map(str.lower, data):
            # `Block` drops a key whose value is null, but `value: null` means that the attribute is None.
            stub.model_fields_set.add("value")
        keys = sorted(stub.model_fields_set - (set() if stub.missing else {"missing"}))
        is_callable_with_attributes = len(keys) == 2 and "has" in keys and not {"missing", "value"} & set(keys)
        if len(keys) > 1 and not is_callable_with_attributes:
            raise Mistake(f"a stub cannot have {' and '.join(map(repr, keys))} at once")
        return stub


Stubs = Annotated[dict[str, StubSettings], each_item(_stub_of)]
Calls = Annotated[dict[str, ContractCall], each_item(_new_name)]
FollowUps = Annotated[dict[str, FollowUpCall], each_item(_new_name)]
Assignments = Annotated[dict[str, Any], each_item(_attribute_path)]


class LateSettings(Block):
    """Environment and stubs set after the plugin is imported. Cases that differ only in these share one import."""

    env: Variables = {}
    stubs: Stubs = {}


class LogLine(Block):
    """A log record, or a printed line."""

    level: Many[Annotated[Level, one_of("level", get_args(Level))]] = []
    """The line must have one of these levels. By default it may have any."""
    match: Pattern = ""
    """A regular expression, searched for in the message."""

    def fits(self, level: str, message: str) -> bool:
        return (not self.level or level in self.level) and re.search(self.match, message) is not None


class ContractCheck(Block):
    """What must be true after the call. Otherwise the case is `wrong_output`."""

    values: Annotated[dict[str, Any], each_item(_value_path)] = {}
    """The expected value at each path, such as `result.0`, `error.args` or `config.cache_config.block_size`."""
    env: Variables = {}
    """The expected value of each environment variable. Null means that it must be unset."""
    logs: Many[LogLine] = []
    """Each of these lines must have been logged."""
    no_logs: Many[LogLine] = []
    """None of these lines may have been logged, apart from the lines that `logs` asks for."""

    def empty(self) -> bool:
        return not (self.values or self.env or self.logs or self.no_logs)


def references(data: Any) -> Iterator[str]:
    """Yield every `$reference` in plain data, without its dollar sign. Raises `Mistake` for a malformed one."""
    if isinstance(data, (dict, list)):
        for item in data.values() if isinstance(data, dict) else data:
            yield from references(item)
    elif isinstance(data, str) and data.startswith("$") and not data.startswith("$$"):
        yield _reference(data)[1:]


def names(paths: Iterable[str]) -> set[str]:
    """Return the names that the paths start with: `config` for `config.model_config`. Imports are left out."""
    return {path.partition(".")[0] for path in paths if not _IMPORTED.fullmatch(path)}
