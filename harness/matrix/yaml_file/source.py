"""Reads a YAML file into plain data that remembers the line of each key and list item.

The data is built from the parser's events, one at a time. So a file over a limit is refused before its aliases are
expanded or the rest of it is read.

The file is a *matrix*, which describes a set of tests. A *node* is one YAML value, with everything nested in it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from harness.errors import UserError
from harness.masking.detection import is_secret, secrets_in, secrets_of_matrix
from harness.masking.labels import mask_of_matrix
from harness.masking.mask import MASK
from harness.masking.output import add_secrets
from harness.matrix.yaml_file import key_paths, pasted_commands, scalars, typos
from harness.matrix.yaml_file.key_paths import KeyPath, option_name

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_NODES = 500_000
"""The limit on keys and values. An alias counts as much as the data that it stands for."""
MAX_CHARACTERS = 16 * 2**20
"""The limit on the text in keys and values, with aliases counted in the same way."""
MAX_MISTAKES = 100
"""Checking a file stops after this many mistakes."""

Location = tuple[str | int, ...]
"""The keys and list positions that lead from the top of a file to a value, such as `("expect", 2, "status")`."""


class MatrixError(UserError):
    """A matrix file cannot be used. Each line of the message starts with the file and the line of one mistake."""


class Mistake(ValueError):
    """One mistake in a matrix, with its location. `Source.error` turns the location into a line number."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location = location


class _Mapping(dict[str, Any]):
    lines: dict[str, int]


class _Sequence(list[Any]):
    lines: list[int]


@dataclass(frozen=True)
class Source:
    """A YAML file that has been read, but not yet checked against the schema of a matrix."""

    path: Path
    data: Any
    typos: Sequence[tuple[int, str]] = ()
    """The line and message of each typing mistake. `data` has the likely meaning, so that checking can go on."""

    def error(self, mistakes: Sequence[Mistake]) -> MatrixError:
        """Return one error that lists the typing mistakes and `mistakes`, in the order of their lines."""
        found = [*self.typos, *((self._line(each.location), str(each)) for each in mistakes[: MAX_MISTAKES + 1])]
        mask = mask_of_matrix(self.data)  # A message may quote any value of the file, including a secret.
        return _error(self.path, [(line, mask.text(message)) for line, message in found])

    def _line(self, location: Location) -> int:
        """Return the line of `location`. A key or position that the file does not have is skipped."""
        line, node = 1, self.data
        for part in location:
            if isinstance(node, _Mapping):
                spellings = (key for key in node if option_name(key).partition(".")[0] == option_name(str(part)))
                key = part if part in node else next(spellings, None)
                if isinstance(key, str):
                    line, node = node.lines[key], node[key]
            elif isinstance(node, _Sequence) and isinstance(part, int) and part < len(node):
                line, node = node.lines[part], node[part]
        return line


def _error(path: Path, found: Sequence[tuple[int, str]]) -> MatrixError:
    ordered = sorted(dict.fromkeys(found), key=lambda each: each[0])
    lines = [f"{path}:{line}: {message}" for line, message in ordered[:MAX_MISTAKES]]
    more = [f"{path}: it has more mistakes than these"] if len(found) > MAX_MISTAKES else []
    return MatrixError("\n".join([*lines, *more]))


def read(path: Path) -> Source:
    """Read a file. Raises `MatrixError` if it cannot be read, is not valid YAML, or exceeds a limit."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise MatrixError(f"{path}: {error.strerror}") from None
    source = parse(content, path)
    add_secrets(secrets_of_matrix(source.data))  # From here on, tokens and passwords in the file are masked in output.
    return source


def parse(content: bytes, path: Path) -> Source:
    """Do what `read` would do if the file at `path` had this content."""
    if len(content) > MAX_BYTES:
        raise MatrixError(f"{path}:1: the file is over the limit of {MAX_BYTES // 2**20} MiB")
    try:
        builder = _DataBuilder(path, content)
        return Source(path, builder.document(), builder.typos)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        # The parser often notices a mistake a few lines after it.
        nearby = reversed(content.splitlines()[max(line - 4, 0) : line])
        hint = typos.syntax_hint([text.decode("utf-8-sig", errors="replace") for text in nearby])
        raise MatrixError(f"{path}:{line}: not valid YAML: {error.problem}{context}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise MatrixError(f"{path}:{line}: not UTF-8 text: {error.reason}; save the file as UTF-8") from None


class _Anchor(NamedTuple):
    """The value that `&name` marks, and what each use of `*name` adds towards the limits."""

    value: Any
    nodes: int
    characters: int
    height: int
    """How many levels of nesting the value has below its top."""


class _DataBuilder:
    """Consumes the parser's events, and builds dicts, lists and scalars from them."""

    def __init__(self, path: Path, content: bytes) -> None:
        self._path = path
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        # Bytes that are not UTF-8 pass through unchanged, for the parser to read or to refuse.
        text = content.decode(errors="surrogateescape")
        content = pasted_commands.protected(text).encode(errors="surrogateescape")
        self._events: Iterator[Any] = yaml.parse(content, loader)
        self._tokens: Iterator[Any] = yaml.scan(content, loader)
        self._anchors: dict[str, _Anchor] = {}
        self._nodes = self._characters = self._deepest = 0
        self.typos: list[tuple[int, str]] = []

    def document(self) -> Any:
        root = None
        for event in self._events:
            is_empty_document = isinstance(event, yaml.ScalarEvent) and not event.value
            if isinstance(event, yaml.NodeEvent) and not is_empty_document:
                if root is not None:
                    raise self._error(event, "a second YAML document starts here; give each matrix a file of its own")
                root = self._node(event, 1, ())
        return root

    def _error(self, event: Any, message: str) -> MatrixError:
        return _error(self._path, [*self.typos, (event.start_mark.line + 1, message)])

    def _report(self, event: Any, typo: str | None) -> None:
        if typo:
            self.typos.append((event.start_mark.line + 1, typo))

    def _count(self, event: Any, nodes: int, characters: int, depth: int) -> None:
        """Add to the totals, and raise `MatrixError` if one of them exceeds its limit."""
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

    def _node(self, event: Any, depth: int, keys: KeyPath) -> Any:
        """Build the value that starts with `event`, which may be an alias or may set an anchor."""
        if event.anchor is None:
            return self._value(event, depth, keys)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                alias = _masked_if_secret(f"*{event.anchor}", keys)
                raise self._error(event, f"the alias {alias} has no finished anchor above it")
            anchor = self._anchors[event.anchor]
            self._count(event, anchor.nodes, anchor.characters, depth + anchor.height)
            return anchor.value
        nodes_before, characters_before, deepest_before = self._nodes, self._characters, self._deepest
        self._deepest = 0
        value = self._value(event, depth, keys)
        self._anchors[event.anchor] = _Anchor(
            value, self._nodes - nodes_before, self._characters - characters_before, self._deepest - depth
        )
        self._deepest = max(deepest_before, self._deepest)
        return value

    def _value(self, event: Any, depth: int, keys: KeyPath) -> Any:
        is_scalar = isinstance(event, yaml.ScalarEvent)
        self._count(event, 1, len(event.value) if is_scalar else 0, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            tag = _masked_if_secret(event.tag, keys)
            raise self._error(event, f"the tag {tag} is not supported; quote a value that starts with '!'")
        if is_scalar:
            return self._scalar(event, keys)
        if isinstance(event, yaml.SequenceStartEvent):
            return self._sequence(depth, keys, in_brackets=bool(event.flow_style))
        return self._mapping(depth, keys, in_braces=event.flow_style)

    def _scalar(self, event: Any, keys: KeyPath) -> Any:
        event.value = pasted_commands.restored(event.value)
        if event.tag:  # `!!str` asks for the text exactly as it is.
            return event.value
        if "$" in event.value and key_paths.reaches_the_engine(keys):
            self._report(event, typos.shell_variable(event.value))
        if event.style:  # The value is quoted.
            return event.value
        value, typo = scalars.read_value(event.value, keys)
        self._report(event, typo)
        return value

    def _sequence(self, depth: int, keys: KeyPath, in_brackets: bool) -> _Sequence:
        items = _Sequence()
        items.lines = []
        scalar_events = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self._node(event, depth + 1, keys))
            if in_brackets and isinstance(event, yaml.ScalarEvent) and not event.style:
                scalar_events.append(event)
        self._report_commas_in_numbers(scalar_events)
        return items

    def _report_commas_in_numbers(self, items: list[Any]) -> None:
        """Look for a number such as `4,096` among the unquoted items of a list in brackets."""
        neighbours = [(left, right) for left, right in itertools.pairwise(items) if _on_one_line(left, right)]
        unspaced = [(left, right) for left, right in neighbours if right.start_mark.index == left.end_mark.index + 1]
        for left, right in unspaced:
            self._report(left, typos.comma_in_number(left.value, right.value, len(unspaced) < len(neighbours)))

    def _mapping(self, depth: int, keys: KeyPath, in_braces: bool) -> _Mapping:
        mapping = _Mapping()
        mapping.lines = {}
        while not isinstance(key_event := next(self._events), yaml.MappingEndEvent):
            key = self._key(key_event, depth)
            value_event = next(self._events)
            if in_braces and _is_empty(value_event):
                if not key_event.style and (pair := typos.split_at_colon(key, keys)):
                    self._report(key_event, typos.missing_space(pair[0]))
                    key, value_event.value = pair
                elif not key_paths.may_list_bare_names(keys) and not self._has_colon(key_event):
                    self._report(key_event, typos.missing_colon(_masked_if_part_of_a_secret(key, mapping)))
                    continue
            value = self._node(value_event, depth + 1, key_paths.extended(keys, key))
            if key in mapping:
                self._report(key_event, f"the key {key!r} is given twice; the first is on line {mapping.lines[key]}")
            else:
                mapping[key] = value
                mapping.lines[key] = key_event.start_mark.line + 1
        if "<<" in mapping:
            self._apply_merge_key(mapping)
        return mapping

    def _has_colon(self, key_event: Any) -> bool:
        """Whether a colon follows a key. The parser's events are alike for `{ a }` and `{ a: }`, but its tokens differ.

        Keys must be asked about in the order of the file, because the tokens are read only once.
        """
        following = next(token for token in self._tokens if token.start_mark.index >= key_event.end_mark.index)
        return isinstance(following, yaml.ValueToken)

    def _key(self, event: Any, depth: int) -> str:
        if not isinstance(event, yaml.ScalarEvent):
            raise self._error(event, "a key must be a single word or quoted text")
        self._count(event, 1, len(event.value), depth)
        if event.style:
            return str(event.value)
        key, typo = typos.without_stray_characters(event.value, is_name=True)
        self._report(event, typo)
        return key

    def _apply_merge_key(self, mapping: _Mapping) -> None:
        """Replace YAML's `<<` by the entries of the mappings under it. Keys written in `mapping` itself win."""
        merged = mapping.pop("<<")
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, _Mapping):
                raise MatrixError(f"{self._path}:{mapping.lines['<<']}: '<<' can merge only mappings")
            for key in other:
                mapping.setdefault(key, other[key])
                mapping.lines.setdefault(key, other.lines[key])


def _masked_if_secret(text: str, keys: KeyPath) -> str:
    """A password that starts with `*` or `!` looks like an alias or a tag, and must not appear in the message."""
    return MASK if keys and is_secret(keys[-1], text) else text


def _masked_if_part_of_a_secret(key: str, entries_before: _Mapping) -> str:
    """A key with no colon may be `HF_TOKEN=x`, or what follows a comma in the value before it, such as a password."""
    name = next(reversed(entries_before), "")
    return MASK if any(secrets_in(f"{entries_before.get(name, '')},{key}", name)) else key


def _is_empty(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and not event.value and not event.style


def _on_one_line(left: Any, right: Any) -> bool:
    return bool(left.end_mark.line == right.start_mark.line)
