"""Discovered matrices and declarations as commented YAML. A platform's words stay text in it, whatever they hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.matrix.discovered.found import Found
from harness.matrix.yaml_file import amend

_ORIGIN = "Written by `vllm-matrix init --discover`"
_QUERY_HINT = [
    "With no query, the units are those in the visibility variable, or else unit 0, and their memory is not watched.",
    "A query is a command that prints a JSON list of units, each with id, name, total_bytes and used_bytes.",
    "query: [your-smi, --json]",
]


@dataclass(frozen=True)
class Draft:
    topic: str
    description: str
    notes: list[str]
    axes: dict[str, Any]
    """All but the device."""
    expect: list[dict[str, Any]]
    exclude: list[dict[str, Any]] = field(default_factory=list)
    spare_variants: dict[str, Any] = field(default_factory=dict)
    """Of the last axis, as comments to fill in."""

    def file_name(self, found: Found) -> str:
        return f"{found.device}_{self.topic}.yaml"

    def text(self, found: Found) -> str:
        origin = f"{_ORIGIN}. Each rule follows from what {found.claims.platform.class_name} declares."
        lines = [*_comments([origin, *self.notes]), f"description: {amend.inline(self.description)}", "", "axes:"]
        for axis, values in {"device": found.device, **self.axes}.items():
            lines += [f"  {axis}:", *_entries(values, 4)] if isinstance(values, dict) else _entries({axis: values}, 2)
        lines += _comments(_entries(self.spare_variants, 0), 4)
        if self.exclude:
            lines += ["", "exclude:", *(f"  - {amend.inline(_unbracketed(entry))}" for entry in self.exclude)]
        rules = [{**rule, "when": _unbracketed(rule["when"])} if "when" in rule else rule for rule in self.expect]
        return _joined([*lines, "", "expect:", *amend.block(rules, 2)])


def devices_file(found: Found) -> str:
    origin = f"{_ORIGIN}. These hold for every matrix in this folder, and for the shipped ones."
    return _joined([*_comments([origin]), "devices:"]) + device_block(found)


def device_block(found: Found) -> str:
    """One entry of `devices`."""
    known = [f"vllm-matrix knows {found.device} already. Fields that you add here are laid over its own."]
    lines = [*_comments(found.facts(), 2), f"  {amend.inline(found.device)}:", *_entries(found.declaration, 4)]
    return _joined([*lines, *_comments(_QUERY_HINT if found.is_new else known, 4)])


def _entries(mapping: Mapping[str, Any], indent: int) -> list[str]:
    return [f"{' ' * indent}{amend.inline(key)}: {amend.inline(value)}" for key, value in mapping.items()]


def _unbracketed(selector: Mapping[str, Any]) -> dict[str, Any]:
    return {axis: text[0] if isinstance(text, list) and len(text) == 1 else text for axis, text in selector.items()}


def _comments(texts: Iterable[str], indent: int = 0) -> list[str]:
    """A line break in a platform's error would end the comment, and a control character would spoil the file."""
    return [f"{' ' * indent}# {''.join(char if char.isprintable() else ' ' for char in text)}" for text in texts]


def _joined(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
