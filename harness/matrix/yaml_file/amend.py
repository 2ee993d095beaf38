"""Adds and removes `expect` rules in the text of a matrix file.

A matrix file describes tests, and each rule in its `expect` list says what result some of those tests should have.

The edits insert and cut text at positions that the YAML parser reports. So every other character stays as it was,
including comments, indentation, a byte order mark and Windows line endings.

In YAML's terms, *flow* style uses brackets and braces, and *block* style uses dashes and indentation.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import yaml

from harness.matrix.yaml_file import pasted_commands
from harness.matrix.yaml_file.scalars import BOOLEANS

RuleData = Mapping[str, Any]
_Node = list[Any]
"""The parser's events for one key or value, including everything nested in it."""
_Span = tuple[int, int]
"""The start and end of a piece of the text."""

_BOM = "\ufeff"


class _Dumper(yaml.SafeDumper):
    """Also quotes text that PyYAML would leave bare, but that `scalars.py` would read as a number, boolean or null."""


_Dumper.add_implicit_resolver("!other", re.compile(rf"[-+.\d]|({'|'.join(BOOLEANS)}|null)$", re.I), None)


def with_rules(text: str, rules: Sequence[RuleData]) -> str:
    """Return the text of a valid matrix with `rules` added after its existing rules.

    The caller must load the result to check it, because the edit can go wrong where `expect` uses YAML aliases.
    """
    if not rules:
        return text
    if text.startswith(_BOM):
        return _BOM + with_rules(text[1:], rules)
    root = _root(text)
    root_is_flow = root[0].flow_style
    key, expect = _expect_entry(root)
    if key:
        return _extend_expect(text, key, expect, rules, root_is_flow)
    if root_is_flow:
        last_value = _children(root[1:])[-1]
        return _inserted(text, _end(last_value), f', "expect": [{_flow(rules)}]')
    indent = root[1].start_mark.column
    lines = ["", " " * indent + "expect:", *block(rules, indent + 2)]
    return _with_lines(text, root[-1].start_mark.index, lines)


def removable(text: str) -> set[int]:
    """Return the positions of the rules that are safe to remove: those with no YAML anchor, and that are no alias."""
    key, expect = _expect_entry(_root(text.removeprefix(_BOM)))
    if not key or expect[0].anchor:
        return set()
    rules = enumerate(_rule_nodes(expect))
    return {number for number, node in rules if not node[0].anchor and not any(map(_sets_an_anchor, node))}


def without_rules(text: str, numbers: Collection[int]) -> str:
    """Return the text of a valid matrix without the rules at these positions, and without the comments inside them."""
    if not numbers:
        return text
    if text.startswith(_BOM):
        return _BOM + without_rules(text[1:], numbers)
    _, expect = _expect_entry(_root(text))
    spans = [(node[0].start_mark.index, _end(node)) for node in _rule_nodes(expect)]
    if isinstance(expect[0], yaml.MappingStartEvent):  # A single rule that is written without a list.
        cuts = spans
    elif expect[0].flow_style:
        cuts = _flow_item_cuts(text, spans, numbers)
    else:
        cuts = [_block_item_cut(text, *spans[number]) for number in sorted(numbers)]
    edges = [0, *(edge for cut in cuts for edge in cut), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def block(rules: Sequence[RuleData], indent: int) -> list[str]:
    """Return rules as the lines of a block list, with one key on each line."""
    return [
        f"{' ' * indent}{' ' if number else '-'} {key}: {inline(value)}"
        for rule in rules
        for number, (key, value) in enumerate(rule.items())
    ]


def inline(value: Any) -> str:
    """Return a value as YAML on one line."""
    # Inside a list, a scalar gets no end-of-document marker. The list's brackets are then cut off.
    text = yaml.dump([value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**30)
    return text.strip()[1:-1]


def _flow(rules: Sequence[RuleData]) -> str:
    """Return rules as items of a flow list. They are JSON, so that a matrix written as JSON stays valid JSON."""
    return ", ".join(json.dumps(rule, ensure_ascii=False) for rule in rules)


def _extend_expect(text: str, key: Any, value: _Node, rules: Sequence[RuleData], root_is_flow: bool) -> str:
    """Add rules to an `expect` that the file already has, in the style in which it is written."""
    first: Any = value[0]
    start, end, column = first.start_mark.index, _end(value), first.start_mark.column
    items = _children(value[1:])
    if not items:
        if root_is_flow:
            return f"{text[:start]} [{_flow(rules)}]{text[end:]}"
        before = text[:start].rstrip(" ")
        text = before + text[end:]
        return _with_lines(text, _line_end(text, len(before)), block(rules, key.start_mark.column + 2))
    if isinstance(first, yaml.MappingStartEvent):  # A single rule without a list becomes the first item of one.
        if first.flow_style:
            return f"{text[:start]}[{text[start:end]}, {_flow(rules)}]{text[end:]}"
        item = "- " + re.sub(r"\n(?=[^\r\n])", "\n  ", text[start:end])
        text = text[:start] + item + text[end:]
        return _with_lines(text, _line_end(text, start + len(item)), block(rules, column))
    if first.flow_style:
        return _inserted(text, _end(items[-1]), f", {_flow(rules)}")
    indent = len(re.findall(r"(?m)^( *)-", text[key.end_mark.index :])[0])
    return _with_lines(text, _end_of_comments(text, end, indent), block(rules, indent))


def _inserted(text: str, position: int, addition: str) -> str:
    return text[:position] + addition + text[position:]


def _with_lines(text: str, position: int, lines: list[str]) -> str:
    """Insert whole lines, with the line ending that the file uses."""
    newline = "\r\n" if "\r\n" in text else "\n"
    end_of_previous_line = "" if text[position - 1] == "\n" else newline
    return _inserted(text, position, end_of_previous_line + "".join(line + newline for line in lines))


def _root(text: str) -> _Node:
    """Return the node of the file's top-level mapping."""
    events = yaml.parse(pasted_commands.protected(text), yaml.SafeLoader)
    return [event for event in events if not type(event).__name__.startswith(("Stream", "Document"))]


def _expect_entry(root: _Node) -> tuple[Any | None, _Node]:
    """Return the event of the key `expect` and the node of its value. The event is None if there is no such key."""
    children = _children(root[1:])
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key[0].value.lower() == "expect":
            return key[0], value
    return None, []


def _rule_nodes(expect: _Node) -> list[_Node]:
    """Return the node of each rule. The loader drops an empty list item, so it is left out here too."""
    items = [expect] if isinstance(expect[0], yaml.MappingStartEvent) else _children(expect[1:])
    return [node for node in items if not isinstance(node[0], yaml.ScalarEvent)]


def _sets_an_anchor(event: Any) -> bool:
    return not isinstance(event, yaml.AliasEvent) and bool(getattr(event, "anchor", None))


def _block_item_cut(text: str, start: int, end: int) -> _Span:
    """Return the whole lines of an item of a block list, from the line of its dash."""
    dash = text.rindex("-", 0, start)
    line_start = text.rfind("\n", 0, dash) + 1
    return line_start, _end_of_comments(text, end, dash - line_start)


def _flow_item_cuts(text: str, spans: list[_Span], numbers: Collection[int]) -> list[_Span]:
    """Return what to cut to remove items from a flow list.

    An item goes with the comma after it. Items at the end go with the comma before them, because JSON allows no comma
    before a closing bracket. That comma stays if a comment would be cut with it.
    """
    last_kept = max((number for number in range(len(spans)) if number not in numbers), default=-1)
    cuts = [(spans[number][0], spans[number + 1][0]) for number in sorted(numbers) if number < last_kept]
    if last_kept == len(spans) - 1:
        return cuts
    start, end = spans[last_kept + 1][0], spans[-1][1]
    if last_kept >= 0 and "#" not in text[spans[last_kept][1] : start]:
        return [*cuts, (spans[last_kept][1], end)]
    comma = re.compile(r"\s*,").match(text, end)
    return [*cuts, (start, comma.end() if comma else end)]


def _line_end(text: str, position: int) -> int:
    return text.find("\n", position - 1) + 1 or len(text)


def _end_of_comments(text: str, position: int, indent: int) -> int:
    """Return the end of the line at `position`, or of the comment lines below it that are indented past `indent`."""
    line_end = _line_end(text, position)
    comments = re.compile(rf"( {{{indent + 1},}}#.*\n?)*").match(text, line_end)
    return comments.end() if comments else line_end


def _children(events: Sequence[Any]) -> list[_Node]:
    """Split the events that follow the start of a list or mapping into its nodes."""
    nodes: list[_Node] = []
    depth = 0
    for event in events:
        if depth == 0:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            nodes.append([])
        nodes[-1].append(event)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
    return nodes


def _end(node: _Node) -> int:
    """Return where a node's text ends.

    The event that ends a block has no text of its own, and the parser places it at the start of the next node, past
    any comments. So such events are skipped.
    """
    for event in reversed(node):
        start, end = event.start_mark.index, event.end_mark.index
        if end > start or not isinstance(event, yaml.CollectionEndEvent):
            break
    return int(end)
