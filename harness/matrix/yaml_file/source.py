"""A YAML file to plain data that remembers its lines, within stated limits.

The tree is built from the parser's events, so that a limit stops a file before anything in it is expanded.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness.errors import UserError
from harness.masking.finding import is_secret
from harness.masking.labels import mask_of_matrix
from harness.masking.mask import MASK
from harness.matrix.yaml_file import scalars, typos
from harness.matrix.yaml_file.scalars import Keys, option_name

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_NODES = 500_000
"""Keys and values, with every alias counted at the size of what it stands for."""
MAX_CHARACTERS = 16 * 2**20
"""Text in keys and values, with aliases counted likewise."""
MAX_MISTAKES = 100
"""No more are looked for in one file."""

Place = tuple[str | int, ...]


class MatrixError(UserError):
    """A matrix that cannot be used. Each line of the message starts with the file and the line of a mistake."""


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
    slips: Sequence[tuple[int, str]] = ()
    """Mistakes of typing, with their lines. `data` has what each most likely meant, so that the rest can be checked."""

    def error(self, mistakes: Sequence[Mistake]) -> MatrixError:
        """One error with a line for each slip and each of these mistakes, in the file's order."""
        found = [*self.slips, *((self._line(each.place), str(each)) for each in mistakes[: MAX_MISTAKES + 1])]
        mask = mask_of_matrix(self.data)  # A message may quote any value.
        return _error(self.path, [(line, mask.text(message)) for line, message in found])

    def _line(self, place: Place) -> int:
        """Of as much of `place` as the file has."""
        line, node = 1, self.data
        for step in place:
            if isinstance(node, _Mapping):
                alike = (key for key in node if option_name(key).partition(".")[0] == option_name(str(step)))
                key = step if step in node else next(alike, None)
                if isinstance(key, str):
                    line, node = node.lines[key], node[key]
            elif isinstance(node, _Sequence) and isinstance(step, int) and step < len(node):
                line, node = node.lines[step], node[step]
        return line


def _error(path: Path, found: Sequence[tuple[int, str]]) -> MatrixError:
    ordered = sorted(dict.fromkeys(found), key=lambda each: each[0])
    lines = [f"{path}:{line}: {message}" for line, message in ordered[:MAX_MISTAKES]]
    more = [f"{path}: it has more mistakes than these"] if len(found) > MAX_MISTAKES else []
    return MatrixError("\n".join([*lines, *more]))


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
        builder = _Builder(path, events)
        return Source(path, builder.document(), builder.slips)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        near = reversed(content.splitlines()[max(line - 2, 0) : line])
        hint = typos.hint([text.decode(errors="replace") for text in near])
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
        self.slips: list[tuple[int, str]] = []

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
        return _error(self._path, [*self.slips, (event.start_mark.line + 1, message)])

    def _slip(self, event: Any, message: str) -> None:
        self.slips.append((event.start_mark.line + 1, message))

    def _count(self, event: Any, nodes: int, characters: int, depth: int) -> None:
        self._nodes += nodes
        self._characters += characters
        if depth > self._deepest:
            self._deepest = depth
        if depth > MAX_DEPTH:
            raise self._error(event, f"nesting is over the limit of {MAX_DEPTH} levels")
        if self._nodes > MAX_NODES:
            raise self._error(event, f"over the limit of {MAX_NODES:,} keys and values, with aliases expanded")
        if self._characters > MAX_CHARACTERS:
            raise self._error(event, f"over the limit of {MAX_CHARACTERS:,} characters, with aliases expanded")

    def _node(self, event: Any, depth: int, keys: Keys) -> Any:
        if event.anchor is None:
            return self._value(event, depth, keys)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                alias = _unless_secret(f"*{event.anchor}", keys)
                raise self._error(event, f"the alias {alias} has no finished anchor above it")
            value, nodes, characters, height = self._anchors[event.anchor]
            self._count(event, nodes, characters, depth + height)
            return value
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = 0
        value = self._value(event, depth, keys)
        self._anchors[event.anchor] = value, self._nodes - nodes, self._characters - characters, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _value(self, event: Any, depth: int, keys: Keys) -> Any:
        is_scalar = isinstance(event, yaml.ScalarEvent)
        self._count(event, 1, len(event.value) if is_scalar else 0, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            tag = _unless_secret(event.tag, keys)
            raise self._error(event, f"the tag {tag} is not supported; quote a value that starts with '!'")
        if is_scalar:
            return event.value if event.style or event.tag else self._noted(event, scalars.value(event.value, keys))
        if isinstance(event, yaml.SequenceStartEvent):
            return self._sequence(depth, keys)
        return self._mapping(depth, keys, event.flow_style)

    def _noted(self, event: Any, word: scalars.Word) -> Any:
        if word.slip:
            self._slip(event, word.slip)
        return word.meaning

    def _sequence(self, depth: int, keys: Keys) -> _Sequence:
        items = _Sequence()
        items.lines = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self._node(event, depth + 1, keys))
        return items

    def _mapping(self, depth: int, keys: Keys, in_braces: bool) -> _Mapping:
        mapping = _Mapping()
        mapping.lines = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be a single word or quoted text")
            self._count(event, 1, len(event.value), depth)
            key = event.value if event.style else self._noted(event, scalars.key(event.value))
            first = next(self._events)
            if in_braces and getattr(first, "value", None) == "" and not (first.style or event.style):
                if tight := typos.tight_colon(key, keys):
                    self._slip(event, typos.needs_a_space(tight[0]))
                    key, first.value = tight
                elif mapping and _has_no_colon(event, first) and typos.takes_a_value((*keys, key)):
                    self._slip(event, f"{key!r} has no value; if it belongs to a list, put the list in brackets")
                    continue
            value = self._node(first, depth + 1, scalars.below(keys, key))
            if key in mapping:
                self._slip(event, f"the key {key!r} is given twice; the first is on line {mapping.lines[key]}")
            else:
                mapping[key], mapping.lines[key] = value, event.start_mark.line + 1  # type: ignore[union-attr]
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


def _unless_secret(text: str, keys: Keys) -> str:
    """A password may start with a character that means something to YAML."""
    return MASK if keys and is_secret(keys[-1], text) else text


def _has_no_colon(key: Any, value: Any) -> bool:
    return bool(value.start_mark.index == key.end_mark.index)
