"""Writes generated matrices and device declarations as commented YAML.

Names and error messages come from a vendor's code and may hold any character, so each is quoted or made printable.

A *matrix* is a YAML file whose axes combine into tests, and whose `expect` rules say what result each should have. A
*variant* is a named group of settings that is one value of an axis.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.matrix.discovered.platform import DiscoveredPlatform
from harness.matrix.yaml_file import amend

_ORIGIN = "Written by `vllm-matrix init --discover`"
_QUERY_HINT = [
    "With no query, the units are those in the visibility variable, or else unit 0, and their memory is not watched.",
    "A query is a command that prints a JSON list of units, each with id, name, total_bytes and used_bytes.",
    "query: [your-smi, --json]",
]


@dataclass(frozen=True)
class GeneratedMatrix:
    """The content of one matrix file."""

    topic: str
    """The part of the file's name that follows the device."""
    description: str
    notes: list[str]
    """Comments for the top of the file."""
    axes: dict[str, Any]
    """Every axis except `device`."""
    expect: list[dict[str, Any]]
    exclude: list[dict[str, Any]] = field(default_factory=list)
    commented_variants: dict[str, Any] = field(default_factory=dict)
    """Further variants of the last axis. They are written as comments, for the user to complete."""

    def file_name(self, platform: DiscoveredPlatform) -> str:
        return f"{platform.device}_{self.topic}.yaml"

    def text(self, platform: DiscoveredPlatform) -> str:
        origin = f"{_ORIGIN}. Each rule follows from what {platform.claims.platform.class_name} declares."
        lines = [*_comments([origin, *self.notes]), f"description: {amend.inline(self.description)}", "", "axes:"]
        for axis, values in {"device": platform.device, **self.axes}.items():
            lines += [f"  {axis}:", *_entries(values, 4)] if isinstance(values, dict) else _entries({axis: values}, 2)
        lines += _comments(_entries(self.commented_variants, 0), 4)
        if self.exclude:
            lines += ["", "exclude:", *(f"  - {amend.inline(_unbracketed(entry))}" for entry in self.exclude)]
        rules = [{**rule, "when": _unbracketed(rule["when"])} if "when" in rule else rule for rule in self.expect]
        return _joined([*lines, "", "expect:", *amend.block(rules, 2)])


def devices_file(platform: DiscoveredPlatform) -> str:
    """Return the text of a new `devices.yaml`."""
    origin = f"{_ORIGIN}. These hold for every matrix in this folder, and for the shipped ones."
    return _joined([*_comments([origin]), "devices:"]) + device_block(platform)


def device_block(platform: DiscoveredPlatform) -> str:
    """Return the text of the device's entry under `devices`."""
    built_in_hint = [
        f"vllm-matrix knows {platform.device} already. Fields that you add here override the built-in ones."
    ]
    lines = [*_comments(platform.facts(), 2), f"  {amend.inline(platform.device)}:", *_entries(platform.declaration, 4)]
    return _joined([*lines, *_comments(_QUERY_HINT if platform.is_new else built_in_hint, 4)])


def _entries(mapping: Mapping[str, Any], indent: int) -> list[str]:
    return [f"{' ' * indent}{amend.inline(key)}: {amend.inline(value)}" for key, value in mapping.items()]


def _unbracketed(selector: Mapping[str, Any]) -> dict[str, Any]:
    """In an `exclude` entry or a rule's `when`, write each list of one value as that value."""
    return {axis: text[0] if isinstance(text, list) and len(text) == 1 else text for axis, text in selector.items()}


def _comments(texts: Iterable[str], indent: int = 0) -> list[str]:
    """Return comment lines. A line break would end a comment, and YAML forbids control characters, so both go."""
    return [f"{' ' * indent}# {''.join(char if char.isprintable() else ' ' for char in text)}" for text in texts]


def _joined(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
