"""Appends `expect` rules to a matrix's text, leaving every comment and the layout as they are."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from harness.matrix.scalars import BOOLEANS

RuleData = Mapping[str, Any]
_BOM = "\ufeff"


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that a matrix, unlike PyYAML, would read as a number, a boolean or null."""


_Dumper.add_implicit_resolver("!other", re.compile(rf"[-+.\d]|({'|'.join(BOOLEANS)}|null)$", re.I), None)


def with_rules(text: str, rules: Sequence[RuleData]) -> str:
    """The text of a valid matrix, with `rules` after its own. Load the result to check it: aliases can defeat this."""
    if text.startswith(_BOM):
        return _BOM + with_rules(text[1:], rules)
    events: list[Any] = [event for event in yaml.parse(text, yaml.SafeLoader) if not _is_frame(event)]
    root = events.pop(0)
    nodes = _children(events)
    found = [
        (key[0], value) for key, value in zip(nodes[::2], nodes[1::2], strict=True) if key[0].value.lower() == "expect"
    ]
    editor = _Editor(text, rules)
    if found:
        return editor.extend(*found[0], in_flow=root.flow_style)
    if root.flow_style:
        return editor.replace(_end(nodes[-1]), _end(nodes[-1]), f', "expect": [{editor.flow}]')
    indent = nodes[0][0].start_mark.column
    return editor.add_lines(events[-1].start_mark.index, ["", " " * indent + "expect:", *block(rules, indent + 2)])


def block(rules: Sequence[RuleData], indent: int) -> list[str]:
    """Rules as the lines of a list, one key to a line."""
    return [
        f"{' ' * indent}{' ' if number else '-'} {key}: {inline(value)}"
        for rule in rules
        for number, (key, value) in enumerate(rule.items())
    ]


class _Editor:
    def __init__(self, text: str, rules: Sequence[RuleData]) -> None:
        self._text = text
        self._rules = rules
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self.flow = ", ".join(json.dumps(rule, ensure_ascii=False) for rule in rules)

    def extend(self, key: Any, value: list[Any], in_flow: bool) -> str:
        """Add the rules to the value of an `expect` that is there already."""
        first = value[0]
        start, end = first.start_mark.index, _end(value)
        items = _children(value[1:])
        if not items:
            if in_flow:
                return self.replace(start, end, f" [{self.flow}]")
            start = len(self._text[:start].rstrip(" "))
            self._text = self.replace(start, end, "")
            return self.add_lines(self._line_end(start), block(self._rules, key.start_mark.column + 2))
        if isinstance(first, yaml.MappingStartEvent):
            return self._after_lone_rule(first, start, end)
        if first.flow_style:
            return self.replace(_end(items[-1]), _end(items[-1]), f", {self.flow}")
        indent = re.findall(r"(?m)^( *)-", self._text[key.end_mark.index :])[0]
        return self.add_lines(self._past_comments(end, len(indent)), block(self._rules, len(indent)))

    def replace(self, start: int, end: int, text: str) -> str:
        return self._text[:start] + text + self._text[end:]

    def add_lines(self, at: int, lines: list[str]) -> str:
        ended = "" if self._text[at - 1] == "\n" else self._newline
        return self.replace(at, at, ended + "".join(line + self._newline for line in lines))

    def _after_lone_rule(self, first: Any, start: int, end: int) -> str:
        """A rule that stood for a one-item list becomes the list's first item."""
        if first.flow_style:
            return self.replace(start, end, f"[{self._text[start:end]}, {self.flow}]")
        item = "- " + re.sub(r"\n(?=[^\r\n])", "\n  ", self._text[start:end])
        self._text = self.replace(start, end, item)
        return self.add_lines(self._line_end(start + len(item)), block(self._rules, first.start_mark.column))

    def _line_end(self, at: int) -> int:
        return self._text.find("\n", at - 1) + 1 or len(self._text)

    def _past_comments(self, at: int, indent: int) -> int:
        """The end of this line, and of the comments under it that are indented as part of the same rule."""
        at = self._line_end(at)
        comments = re.compile(rf"( {{{indent + 1},}}#.*\n?)*").match(self._text, at)
        return comments.end() if comments else at


def _is_frame(event: Any) -> bool:
    return type(event).__name__.startswith(("Stream", "Document"))


def _children(events: Sequence[Any]) -> list[list[Any]]:
    """The events of each node, up to the end of the collection that they are in."""
    nodes: list[list[Any]] = []
    depth = 0
    for event in events:
        if depth == 0:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            nodes.append([])
        nodes[-1].append(event)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
    return nodes


def _end(node: Sequence[Any]) -> int:
    """Where a node's text ends. A block's end event has no text, and stands at whatever comes next."""
    for event in reversed(node):
        start, end = event.start_mark.index, event.end_mark.index
        if end > start or not isinstance(event, yaml.CollectionEndEvent):
            break
    return int(end)


def inline(value: Any) -> str:
    """A value as YAML on one line."""
    text = yaml.dump([value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**30)
    return text.strip()[1:-1]
