"""Collects all the mistakes of a matrix file in one pass, and leaves out those that only follow from another.

A matrix file is YAML whose axes combine into tests, called *cases*. A *rule* is an entry of its `expect`, and a
*variant* is a named group of settings on an axis. A *location* is the keys and list positions that lead to a value.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from harness.matrix.schema.block import Mistakes, all_mistakes, as_list
from harness.matrix.schema.matrix_file import MatrixDefinition
from harness.matrix.vocabulary import nearest
from harness.matrix.yaml_file.key_paths import option_name
from harness.matrix.yaml_file.source import MAX_MISTAKES, Location, Mistake

MISTAKE_ERRORS = (Mistake, Mistakes, ValidationError)
"""The exceptions that mean a mistake in the file, and not a bug in the harness."""

_KEYS_THAT_DEFINE_CASES = ("axes", "exclude", "include", "devices")


class StopChecking(Exception):
    """Checking the rest of the file would give only misleading messages, or would exceed a limit."""


class MistakeCollector:
    """The mistakes found so far in one file."""

    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []

    def add(self, error: ValueError, *location: str | int) -> None:
        """Record the mistakes in `error`, with `location` put in front of the location of each.

        Raises `StopChecking` once there are more than `MAX_MISTAKES`.
        """
        self.mistakes += [Mistake(str(each), *location, *each.location) for each in all_mistakes(error)]
        if len(self.mistakes) > MAX_MISTAKES:
            raise StopChecking

    @contextlib.contextmanager
    def at(self, *location: str | int) -> Iterator[None]:
        """Record a mistake that the `with` block raises, and go on after the block."""
        try:
            yield
        except MISTAKE_ERRORS as error:
            self.add(error, *location)


def validated(data: Any, collector: MistakeCollector) -> MatrixDefinition:
    """Validate a file's data, and record its mistakes in `collector`.

    In the result, each part that has a mistake is blank, so that the caller can check the rest. Raises `StopChecking`
    if the mistakes leave it unclear which cases the file has.
    """
    with collector.at():
        return MatrixDefinition.model_validate(data)
    with contextlib.suppress(ValidationError):
        return MatrixDefinition.model_validate(_blanked(data, [mistake.location for mistake in collector.mistakes]))
    raise StopChecking


def _blanked(typed: Any, locations: Sequence[Location]) -> dict[str, Any]:
    """Return a copy of the file's data without the rule, variant, device or setting at each location."""
    if not isinstance(typed, dict):
        raise StopChecking
    data = _with_plain_keys(typed)
    rules = [rule for rule in as_list(data.get("expect")) if rule is not None]
    data["expect"] = rules
    for location in locations:
        match location:
            case ("expect", int(number), *within):
                # The rule's `when` is kept, unless the mistake is in it, so that its labels are checked too.
                rule = rules[number]
                when = _with_plain_keys(rule).get("when") if isinstance(rule, dict) and within[:1] != ["when"] else None
                rules[number] = {"status": "supported", "when": when}
            case ("axes", str(axis), str(variant), *_):
                axes = data["axes"] = _with_plain_keys(data["axes"])
                axes[option_name(axis)] = {**axes[option_name(axis)], variant: None}
            case ("devices", str(device), *_):
                data["devices"] = {**data["devices"], device: None}
            # `nearest` also recognises a misspelt key. 0.6 is the least similarity, from 0 to 1.
            case (str(key), *_) if nearest(key, MatrixDefinition.model_fields, 0.6) not in _KEYS_THAT_DEFINE_CASES:
                data.pop(option_name(key), None)
            # Without its `exclude` a file has more cases, and that cannot make another part of it look wrong.
            case (str(key),) if nearest(key, _KEYS_THAT_DEFINE_CASES) == "exclude":
                data.pop(option_name(key), None)
            case _:
                raise StopChecking
    return data


def _with_plain_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {option_name(key): value for key, value in mapping.items()}
