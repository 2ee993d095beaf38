"""Keeps tokens and passwords out of everything that is written or printed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from harness.masking.finding import is_secret, secrets_in, secrets_of_matrix
from harness.masking.mask import MASK, Mask
from harness.matrix.cases.case import Matrix
from harness.results.record import Record

__all__ = ["MASK", "Redactor"]

# These fields of the results come from a fixed list, or are made of labels, whose secrets the loader has hidden.
_STRUCTURE = frozenset(
    {"matrix", "id", "axes", "status", "outcome", "left_out", "stage", "basis", "state", "phase", "environment"}
    | {"log", "reproducer", "files", "definition", "shared_with", "deselected", "shortcuts", "packages_digest"}
    | {"ran_as", "slower_twice"}
)
# Their keys are the names of packages, steps and the like, which say nothing of the values.
_NOT_BY_NAME = frozenset({"packages", "phases", "measured", "tolerances", "steps_not_run", "revisions", "noise"})

Model = TypeVar("Model", bound=BaseModel)


class Redactor(Mask):
    """Masks the secrets that it has found, wherever they turn up: in any `text`, and throughout a `record`."""

    def __init__(self, *sources: Mapping[str, Any]) -> None:
        """Each source is an environment, or settings as plain data."""
        super().__init__(secrets_in(sources))
        self._matrices: set[Matrix] = set()

    def add(self, *sources: Mapping[str, Any]) -> None:
        self.learn(secrets_in(sources))

    def add_matrix(self, matrix: Matrix) -> None:
        """Every secret in its file, whichever case it belongs to."""
        if matrix not in self._matrices:
            self._matrices.add(matrix)
            self.learn(secrets_of_matrix(matrix.file.model_dump(exclude_unset=True)))

    def record(self, record: Model) -> Model:
        spared = _STRUCTURE if isinstance(record, Record) else ()
        changes = {
            field: self._throughout(value, by_name=field not in _NOT_BY_NAME)
            for field, value in record
            if field not in spared and isinstance(value, (str, list, dict, BaseModel)) and value
        }
        return record.model_copy(update=changes)

    def _throughout(self, value: Any, by_name: bool, name: str = "") -> Any:
        if isinstance(value, BaseModel):
            return self.record(value)
        if isinstance(value, dict):
            return {self.name(key): self._throughout(item, by_name, key) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self._throughout(item, by_name, name) for item in value]
        if by_name and (is_secret(name, value) or (isinstance(value, int) and self.knows(str(value)))):
            return MASK
        return self.text(value) if isinstance(value, str) else value
