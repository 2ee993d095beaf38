"""Masks the secrets in a result record field by field, so that it stays a valid record.

A record is a pydantic model from `results.json`. To mask a secret, such as a token or a password, is to replace it by
`MASK`. A `Mask` holds the secrets that it has learned, and replaces them in any text.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from harness.masking.detection import is_secret, secrets_in, secrets_of_matrix
from harness.masking.mask import MASK, Mask
from harness.masking.output import add_secrets
from harness.matrix.cases.case import Matrix
from harness.results.record import Record

# Each of these fields has one of a few set values, or is made of a matrix's axis values, which were masked on loading.
# Masking them would break the record if a password happened to be a word such as `crashed`.
_NEVER_MASKED = frozenset(
    {"matrix", "id", "axes", "status", "outcome", "left_out", "stage", "basis", "state", "phase", "environment"}
    | {"log", "reproducer", "files", "definition", "shared_with", "deselected", "shortcuts", "packages_digest"}
    | {"ran_as", "slower_twice"}
)
# The keys in these fields are names of packages, workload steps and the like. Such a key may look like a secret's
# name, but the version of the package `google-auth` is no secret.
_NOT_MASKED_BY_NAME = frozenset({"packages", "phases", "measured", "tolerances", "steps_not_run", "revisions", "noise"})

Model = TypeVar("Model", bound=BaseModel)


class Redactor(Mask):
    """A mask that finds its secrets in environment variables, settings and matrices.

    Every secret that it learns is also masked in the program's output from then on (see `harness.masking.output`).
    """

    def __init__(self, *sources: Mapping[str, Any]) -> None:
        """Each source is a mapping of environment variables, or settings as plain data."""
        super().__init__(secrets_in(sources))
        self._matrices: set[Matrix] = set()

    def learn(self, secrets: Iterable[str]) -> None:
        found = set(secrets)
        super().learn(found)
        add_secrets(found)

    def add(self, *sources: Mapping[str, Any]) -> None:
        self.learn(secrets_in(sources))

    def add_matrix(self, matrix: Matrix) -> None:
        """Learn every secret in the matrix's file, whichever test it belongs to."""
        if matrix not in self._matrices:
            self._matrices.add(matrix)
            self.learn(secrets_of_matrix(matrix.file.model_dump(exclude_unset=True)))

    def record(self, record: Model) -> Model:
        return masked_record(record, self)


def masked_record(record: Model, mask: Mask) -> Model:
    """A copy of `record` with the mask's secrets hidden, and any value whose key says that it is a secret."""
    unmasked = _NEVER_MASKED if isinstance(record, Record) else ()
    changes = {
        field: _masked_value(value, mask, by_name=field not in _NOT_MASKED_BY_NAME)
        for field, value in record
        if field not in unmasked and isinstance(value, (str, list, dict, BaseModel)) and value
    }
    return record.model_copy(update=changes)


def _masked_value(value: Any, mask: Mask, by_name: bool, name: str = "") -> Any:
    if isinstance(value, BaseModel):
        return masked_record(value, mask)
    if isinstance(value, dict):
        return {mask.name(key): _masked_value(item, mask, by_name, key) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_masked_value(item, mask, by_name, name) for item in value]
    if by_name and (is_secret(name, value) or (isinstance(value, int) and mask.knows(str(value)))):
        return MASK
    return mask.text(value) if isinstance(value, str) else value
