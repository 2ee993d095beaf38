"""Adds and removes `expect` rules in a matrix's text, leaving every other comment and the layout as they are."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import yaml

from harness.matrix.yaml_file.scalars import BOOLEANS

RuleData = Mapping[str, Any]
_BOM = "\ufeff"


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that a matrix, unlike PyYAML, would read as a number, a boolean or null."""


_Dumper.add_implicit_resolver("!other", re.compile(rf"[-+.\d]|({'|'.join(BOOLEANS)}|null)$", re.I), None)


def with_rules(text: str, rules: Sequence[RuleData]) -> str:
    """The text of a valid matrix, with `rules` after its own. Load the result to check it: aliases can defeat this."""
    if not rules:
        return text
    if text.startswith(_BOM):
        return _BOM + with_rules(text[1:], rules)
    events, nodes, found = _outline(text)
    root = events[0]
    editor = _Editor(text, rules)
    if found:
        return editor.extend(*found, in_flow=root.flow_style)
    if root.flow_style:
        return editor.replace(_end(nodes[-1]), _end(nodes[-1]), f', "expect": [{editor.flow}]')
    indent = nodes[0][0].start_mark.column
    return editor.add_lines(events[-1].start_mark.index, ["", " " * indent + "expect:", *block(rules, indent + 2)])


def removable(text: str) -> set[int]:
    """The positions of the rules that can go: those that are written out, and that nothing else may refer to."""
    found = _outline(text.removeprefix(_BOM))[2]
    if found is None or found[1][0].anchor:
        return set()
    rules = enumerate(_rule_nodes(found[1]))
    return {number for number, node in rules if not node[0].anchor and not any(map(_sets_an_anchor, node))}


def without_rules(text: str, numbers: Collection[int]) -> str:
    """The text of a valid matrix, less the rules at these positions and the comments within them."""
    if text.startswith(_BOM):
        return _BOM + without_rules(text[1:], numbers)
    found = _outline(text)[2] if numbers else None
    if found is None:
        return text
    first, rules = found[1][0], _rule_nodes(found[1])
    spans = [(node[0].start_mark.index, _end(node)) for node in rules]
    if isinstance(first, yaml.MappingStartEvent):
        cuts = spans
    elif first.flow_style:
        cuts = _with_commas(text, spans, numbers)
    else:
        cuts = [_whole_lines(text, *spans[number]) for number in sorted(numbers)]
    edges = [0, *(edge for cut in cuts for edge in cut), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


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
            return self.add_lines(_line_end(self._text, start), block(self._rules, key.start_mark.column + 2))
        if isinstance(first, yaml.MappingStartEvent):
            return self._after_lone_rule(first, start, end)
        if first.flow_style:
            return self.replace(_end(items[-1]), _end(items[-1]), f", {self.flow}")
        indent = re.findall(r"(?m)^( *)-", self._text[key.end_mark.index :])[0]
        return self.add_lines(_past_comments(self._text, end, len(indent)), block(self._rules, len(indent)))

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
        return self.add_lines(_line_end(self._text, start + len(item)), block(self._rules, first.start_mark.column))


def _outline(text: str) -> tuple[list[Any], list[list[Any]], tuple[Any, list[Any]] | None]:
    """All events, those of each key and value at the top, and the key `expect` with its value."""
    events: list[Any] = [event for event in yaml.parse(text, yaml.SafeLoader) if not _is_frame(event)]
    nodes = _children(events[1:])
    entries = zip(nodes[::2], nodes[1::2], strict=True)
    return events, nodes, next(((key[0], value) for key, value in entries if key[0].value.lower() == "expect"), None)


def _rule_nodes(value: list[Any]) -> list[list[Any]]:
    """An item with nothing in it is no rule."""
    items = [value] if isinstance(value[0], yaml.MappingStartEvent) else _children(value[1:])
    return [node for node in items if not isinstance(node[0], yaml.ScalarEvent)]


def _sets_an_anchor(event: Any) -> bool:
    return not isinstance(event, yaml.AliasEvent) and bool(getattr(event, "anchor", None))


def _whole_lines(text: str, start: int, end: int) -> tuple[int, int]:
    """Of an item of a block list, from its dash."""
    dash = text.rindex("-", 0, start)
    line = text.rfind("\n", 0, dash) + 1
    return line, _past_comments(text, end, dash - line)


def _with_commas(text: str, spans: list[tuple[int, int]], numbers: Collection[int]) -> list[tuple[int, int]]:
    """Of items in brackets. Each takes the comma after it, and the last takes the one before, as JSON needs."""
    last_kept = max((number for number in range(len(spans)) if number not in numbers), default=-1)
    cuts = [(spans[number][0], spans[number + 1][0]) for number in sorted(numbers) if number < last_kept]
    if last_kept == len(spans) - 1:
        return cuts
    start, end = spans[last_kept + 1][0], spans[-1][1]
    if last_kept >= 0 and "#" not in text[spans[last_kept][1] : start]:
        return [*cuts, (spans[last_kept][1], end)]
    comma = re.compile(r"\s*,").match(text, end)
    return [*cuts, (start, comma.end() if comma else end)]


def _line_end(text: str, at: int) -> int:
    return text.find("\n", at - 1) + 1 or len(text)


def _past_comments(text: str, at: int, indent: int) -> int:
    """The end of this line, and of the comments under it that are indented as part of the same rule."""
    at = _line_end(text, at)
    comments = re.compile(rf"( {{{indent + 1},}}#.*\n?)*").match(text, at)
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
