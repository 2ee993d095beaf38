"""Finds every mistake of a file in one go, and none that only follows from another."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from harness.matrix.schema.block import Mistakes, all_mistakes, as_list
from harness.matrix.schema.matrix_file import MatrixFile
from harness.matrix.vocabulary import nearest
from harness.matrix.yaml_file.scalars import option_name
from harness.matrix.yaml_file.source import MAX_MISTAKES, Mistake

ERRORS = (Mistake, Mistakes, ValidationError)
_GIVE_CASES = ("axes", "exclude", "include", "devices")


class Enough(Exception):
    """Going on would find nothing of use, or would pass a limit."""


class Collector:
    def __init__(self) -> None:
        self.found: list[Mistake] = []

    def note(self, error: ValueError, *place: str | int) -> None:
        self.found += [Mistake(str(each), *place, *each.place) for each in all_mistakes(error)]
        if len(self.found) > MAX_MISTAKES:
            raise Enough

    @contextlib.contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """A mistake ends the block, and no more than that."""
        try:
            yield
        except ERRORS as error:
            self.note(error, *place)


def validated(data: Any, collector: Collector) -> MatrixFile:
    """The file, with any part that is at fault left blank, so that the rest can be checked. Raises `Enough`."""
    with collector.at():
        return MatrixFile.model_validate(data)
    with contextlib.suppress(ValidationError):
        return MatrixFile.model_validate(_without(data, [mistake.place for mistake in collector.found]))
    raise Enough


def _without(typed: Any, places: Sequence[Sequence[str | int]]) -> dict[str, Any]:
    if not isinstance(typed, dict):
        raise Enough
    data = _folded(typed)
    rules = [rule for rule in as_list(data.get("expect")) if rule is not None]
    data["expect"] = rules
    for place in places:
        match place:
            case ("expect", int(number), *within):
                rule = rules[number]
                when = _folded(rule).get("when") if isinstance(rule, dict) and within[:1] != ["when"] else None
                rules[number] = {"status": "supported", "when": when}
            case ("axes", str(axis), str(variant), *_):
                axes = data["axes"] = _folded(data["axes"])
                axes[option_name(axis)] = {**axes[option_name(axis)], variant: None}
            case ("devices", str(device), *_):
                data["devices"] = {**data["devices"], device: None}
            # Without these, which cases there are is not known.
            case (str(key), *_) if nearest(key, MatrixFile.model_fields, cutoff=0.6) not in _GIVE_CASES:
                data.pop(option_name(key), None)
            case (str(key),) if nearest(key, _GIVE_CASES) == "exclude":
                data.pop(option_name(key), None)
            case _:
                raise Enough
    return data


def _folded(mapping: dict[str, Any]) -> dict[str, Any]:
    return {option_name(key): value for key, value in mapping.items()}
