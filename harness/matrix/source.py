"""A YAML file to plain data that remembers its lines, within stated limits.

The tree is built from the parser's events, so that a limit stops a file before anything in it is expanded.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness.errors import UserError

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_NODES = 500_000
"""Keys and values, with every alias counted at the size of what it stands for."""
MAX_CHARACTERS = 16 * 2**20
"""Text in keys and values, with aliases counted likewise."""

Place = tuple[str | int, ...]
_Keys = tuple[str, ...]
"""The keys that lead to a value, in lower case. A list adds none, since a single item may stand for one."""

# Where `1.10`, `010` and `true` mean the very text that was typed, if the key is one of ours.
_TEXT_KEYS = frozenset({"capability", "description", "match", "model", "name", "reason"})
_TEXT_BLOCKS = frozenset({"env", "packages", "versions"})
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,40}")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?")


class MatrixError(UserError):
    """A matrix that cannot be used. The message starts with the file and line."""


class Mistake(ValueError):
    """A fault at a place in a matrix, raised where the file is not at hand."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


class _Mapping(dict[str, Any]):
    lines: dict[str, int]


class _Sequence(list[Any]):
    lines: list[int]


@dataclass(frozen=True)
class Source:
    path: Path
    data: Any

    def error(self, place: Iterable[str | int], message: str) -> MatrixError:
        """An error at the line of `place`, or of as much of it as the file has."""
        line, node = 1, self.data
        for step in place:
            if isinstance(node, _Mapping):
                key = step if step in node else next((key for key in node if key.lower() == str(step).lower()), None)
                if isinstance(key, str):
                    line, node = node.lines[key], node[key]
            elif isinstance(node, _Sequence) and isinstance(step, int) and step < len(node):
                line, node = node.lines[step], node[step]
        return MatrixError(f"{self.path}:{line}: {message}")


def read(path: Path) -> Source:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise MatrixError(f"{path}: {error.strerror}") from None
    return parse(content, path)


def parse(content: bytes, path: Path) -> Source:
    """As if the file at `path` had this content."""
    if len(content) > MAX_BYTES:
        raise MatrixError(f"{path}:1: the file is over the limit of {MAX_BYTES // 2**20} MiB")
    try:
        events = yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return Source(path, _Builder(path, events).document())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        tabbed = any(re.match(rb" *\t", text) for text in content.splitlines()[line - 1 : line])
        hint = "; indent with spaces, not tabs" if tabbed else ""
        raise MatrixError(f"{path}:{line}: not valid YAML: {error.problem}{context}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise MatrixError(f"{path}:{line}: not UTF-8 text: {error.reason}") from None


class _Builder:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._nodes = self._characters = self._deepest = 0

    def document(self) -> Any:
        root = None
        for event in self._events:
            empty = isinstance(event, yaml.ScalarEvent) and not event.value
            if isinstance(event, yaml.NodeEvent) and not empty:
                if root is not None:
                    raise self._error(event, "a second YAML document; give each matrix a file of its own")
                root = self._node(event, 1, ())
        return root

    def _error(self, event: Any, message: str) -> MatrixError:
        return MatrixError(f"{self._path}:{event.start_mark.line + 1}: {message}")

    def _count(self, event: Any, nodes: int, characters: int, depth: int) -> None:
        self._nodes += nodes
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"nesting is over the limit of {MAX_DEPTH} levels")
        if self._nodes > MAX_NODES:
            raise self._error(event, f"over the limit of {MAX_NODES:,} keys and values, with aliases expanded")
        if self._characters > MAX_CHARACTERS:
            raise self._error(event, f"over the limit of {MAX_CHARACTERS:,} characters, with aliases expanded")

    def _node(self, event: Any, depth: int, keys: _Keys) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"the alias *{event.anchor} has no finished anchor above it")
            value, nodes, characters, height = self._anchors[event.anchor]
            self._count(event, nodes, characters, depth + height)
            return value
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"the tag {event.tag} is not supported; quote a value that starts with '!'")
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event, as_text=_is_text(keys))
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(depth, keys)
        else:
            value = self._mapping(depth, keys)
        if event.anchor:
            size = self._nodes - nodes, self._characters - characters, self._deepest - depth
            self._anchors[event.anchor] = (value, *size)
        self._deepest = max(deepest, self._deepest)
        return value

    def _sequence(self, depth: int, keys: _Keys) -> _Sequence:
        items = _Sequence()
        items.lines = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self._node(event, depth + 1, keys))
        return items

    def _mapping(self, depth: int, keys: _Keys) -> _Mapping:
        mapping = _Mapping()
        mapping.lines = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be a single word or quoted text")
            key = event.value
            if key in mapping:
                raise self._error(event, f"the key {key!r} is given twice; the first is on line {mapping.lines[key]}")
            self._count(event, 1, len(key), depth)
            mapping.lines[key] = event.start_mark.line + 1  # type: ignore[union-attr]
            below = keys if key == "<<" else (*keys, key.lower())
            mapping[key] = self._node(next(self._events), depth + 1, below)
        if "<<" in mapping:
            self._merge(mapping)
        return mapping

    def _merge(self, mapping: _Mapping) -> None:
        merged = mapping.pop("<<")
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, _Mapping):
                raise MatrixError(f"{self._path}:{mapping.lines['<<']}: '<<' can merge only mappings")
            for key in other:
                mapping.setdefault(key, other[key])
                mapping.lines.setdefault(key, other.lines[key])


def _is_text(keys: _Keys) -> bool:
    named_as_text = _TEXT_KEYS.intersection(keys[-1:]) or _TEXT_BLOCKS.intersection(keys[-2:-1])
    return bool(named_as_text) and not _is_passed_on(_within_settings(keys))


def _within_settings(keys: _Keys) -> _Keys:
    """Drop the keys that lead to a variant, an included case or a device: their names are the user's choice."""
    match keys:
        case ("axes", _, _, *rest) | ("include", *rest) | ("devices", _, *rest):
            return tuple(rest)
    return keys


def _is_passed_on(keys: _Keys) -> bool:
    """Whether a setting is data for vLLM or a plugin, in which a key such as `name` or `env` is not ours."""
    match keys:
        case ("engine", "speculative_config", "model"):  # A model's name, like the case's own.
            return False
        case ("engine" | "call" | "prepare" | "then" | "assign" | "stubs", *_):
            return True
        case ("late", "stubs", *_) | ("check", "values", *_):
            return True
    return False


def _scalar(event: Any, as_text: bool) -> Any:
    text: str = event.value
    if event.style or event.tag:
        return text
    if text.lower() in ("", "~", "null"):
        return None
    if as_text:
        return text
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    if _FLOAT.fullmatch(text):
        return float(text)
    return BOOLEANS.get(text.lower(), text)
