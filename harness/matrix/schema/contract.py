"""The blocks of a case that runs a plugin's code: what to call, what to replace, and what to check."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, ModelWrapValidatorHandler, model_validator

from harness.matrix.schema.block import Block, Many, Pattern, Text, Variables, each_item, one_of
from harness.matrix.yaml_file.source import Mistake

BUILT_IN_NAMES = ("platform", "config", "model", "calls", "result", "error")
"""What a `$name` can mean without being declared."""

_DOTTED = r"\w+(\.\w+)*"
_IMPORTED = re.compile(rf"{_DOTTED}:{_DOTTED}")
_NAMED = re.compile(r"\w+(\.[^.]+)*")

Level = Literal["debug", "info", "warning", "error", "critical", "print"]


def _reference(text: str) -> str:
    if not (_IMPORTED.fullmatch(text.removeprefix("$")) or (text.startswith("$") and _NAMED.fullmatch(text[1:]))):
        raise Mistake(f"{text!r} names nothing; write 'package.module:attribute' or '$name.attribute'")
    return "$" + text.removeprefix("$")


def _path(path: str, value: Any) -> Any:
    _reference("$" + path)
    return value


def _attribute_path(path: str, value: Any) -> Any:
    if ":" in path or path.startswith("platform."):
        raise Mistake(f"{path!r} is the plugin's own; replace it under 'stubs', so that the report shows it")
    if "." not in path:
        raise Mistake(f"{path!r} is no attribute; write it like 'config.cache_config.block_size'")
    return _path(path, value)


def _new_name(name: str, value: Any) -> Any:
    if name in BUILT_IN_NAMES or not name.isidentifier():
        raise Mistake(f"{name!r} cannot name a value: use a word other than {', '.join(BUILT_IN_NAMES)}")
    return value


def _stubbed(name: str, stub: Stub) -> Stub:
    if not re.fullmatch(rf"{_DOTTED}(:{_DOTTED})?", name):
        raise Mistake(f"{name!r} is neither 'package.module' nor 'package.module:attribute'")
    if ":" not in name and stub.model_fields_set - {"has", "missing"}:
        raise Mistake(f"{name!r} is a module, which takes only 'has' or 'missing'; an attribute follows a ':'")
    return stub


Reference = Annotated[str, AfterValidator(_reference)]


class ContractCall(Block):
    """In arguments, `$name.attribute` and `$module:attribute` are objects, and `$$` is a dollar sign."""

    target: Reference | None = None
    """`package.module:function`, or a method of a named value, such as `$platform.use_all_gather`."""
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    within: Reference | None = None
    """A context manager to make the call in."""


class FollowUp(ContractCall):
    unless_fallback: bool = False
    """Leave this call out, and the checks of its value, if the call under test logged one of `fallback_logs`."""


class Raised(Block):
    type: Annotated[str, AfterValidator(lambda name: name if ":" in name else f"builtins:{name}")]
    """A built-in exception, or `package.module:Class`."""
    message: Text = ""


class Stub(Block):
    """Stands in for a module or an attribute. Its calls are listed in `$calls`."""

    missing: bool = False
    """Importing the module fails, or the attribute is not there."""
    value: Any = None
    """Plain data in place of the attribute."""
    returns: Any = None
    """A call returns this plain data."""
    makes: Stub | None = None
    """A call returns this stub."""
    raises: Raised | None = None
    """A call raises this."""
    has: dict[str, Stub] = {}
    """Its attributes. It has no others."""

    @model_validator(mode="wrap")
    @classmethod
    def _one_behaviour(cls, data: Any, handler: ModelWrapValidatorHandler[Stub]) -> Stub:
        stub = handler(data)
        if isinstance(data, dict) and "value" in map(str.lower, data):
            stub.model_fields_set.add("value")  # Here null is a value, where any other key takes it for "not given".
        given = sorted(stub.model_fields_set - (set() if stub.missing else {"missing"}))
        if len(given) > 1 and (len(given) > 2 or "has" not in given or {"missing", "value"} & set(given)):
            raise Mistake(f"a stub cannot have {' and '.join(map(repr, given))} at once")
        return stub


Stubs = Annotated[dict[str, Stub], each_item(_stubbed)]
Calls = Annotated[dict[str, ContractCall], each_item(_new_name)]
FollowUps = Annotated[dict[str, FollowUp], each_item(_new_name)]
Assignments = Annotated[dict[str, Any], each_item(_attribute_path)]


class Late(Block):
    """Applied after the import. Cases that differ only here share one import."""

    env: Variables = {}
    stubs: Stubs = {}


class Line(Block):
    """A log record, or a printed line."""

    level: Many[Annotated[Level, one_of("level", get_args(Level))]] = []
    """Any of these. The default is every level."""
    match: Pattern = ""
    """A regular expression, searched for in the message."""

    def fits(self, level: str, message: str) -> bool:
        return (not self.level or level in self.level) and re.search(self.match, message) is not None


class ContractCheck(Block):
    """What must hold afterwards. Anything else is `wrong_output`."""

    values: Annotated[dict[str, Any], each_item(_path)] = {}
    """A path, such as `result.0`, `error.args` or `config.cache_config.block_size`, to its value."""
    env: Variables = {}
    """Variables and their values. Null is unset."""
    logs: Many[Line] = []
    """Each must have been logged."""
    no_logs: Many[Line] = []
    """None may have been logged, apart from the lines that `logs` asks for."""

    def empty(self) -> bool:
        return not (self.values or self.env or self.logs or self.no_logs)


def references(data: Any) -> Iterator[str]:
    """Every `$reference` in plain data, without its dollar sign."""
    if isinstance(data, (dict, list)):
        for item in data.values() if isinstance(data, dict) else data:
            yield from references(item)
    elif isinstance(data, str) and data.startswith("$") and not data.startswith("$$"):
        yield _reference(data)[1:]


def names(paths: Iterator[str] | list[str]) -> set[str]:
    """The named values that paths start from."""
    return {path.partition(".")[0] for path in paths if not _IMPORTED.fullmatch(path)}
