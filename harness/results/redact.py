"""Keeps tokens and passwords out of everything that is written."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

MASK = "***"
SHORTEST = 4
"""A shorter value is masked where it stands under its name, but not hunted for in text."""

_SECRET_NAME = re.compile(
    r"PASSW|PASSPHRASE|SECRET|CREDENTIAL|APIKEY|TOKEN$|_PWD$|(^|_)(TOKEN|KEY|PASS|AUTH|AUTHORIZATION|PAT|COOKIE)(_|$)",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"true|false|none|auto|\d{1,5}", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]{1,500}(?=@)")
_KNOWN_SHAPES = r"\b(?:hf|gh[pousr])_[A-Za-z0-9]{30,}"
# These name a case or come from a fixed list. Masking them would spoil the record.
_STRUCTURE = frozenset(
    {"matrix", "id", "axes", "status", "outcome", "left_out", "stage", "basis", "state", "started", "environment"}
    | {"log", "reproducer", "files", "definition", "shared_with", "deselected"}
)

Model = TypeVar("Model", bound=BaseModel)


class Redactor:
    """Masks the secrets that it finds in the given environments and arguments, wherever they turn up."""

    def __init__(self, *sources: Mapping[str, Any]) -> None:
        spellings = {spelling for source in sources for secret in _secrets(source) for spelling in _spellings(secret)}
        longest_first = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(re.escape, longest_first), _KNOWN_SHAPES]))

    def text(self, text: str) -> str:
        return _URL_CREDENTIALS.sub(MASK, self._pattern.sub(MASK, text))

    def record(self, record: Model) -> Model:
        data = record.model_dump(exclude_defaults=True)
        return record.model_validate({k: v if k in _STRUCTURE else self._walk(v) for k, v in data.items()})

    def _walk(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._walk(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._walk(item, name) for item in value]
        if not isinstance(value, str) or name in ("status", "state", "basis", "log"):
            return value
        # Half a surrogate pair, from bytes that were not UTF-8, could not be written out.
        return MASK if _is_secret(name, value) else self.text(value.encode(errors="replace").decode())


def _is_secret(name: str, value: str) -> bool:
    return bool(value and _SECRET_NAME.search(name) and not _SWITCH.fullmatch(value))


def _secrets(source: Mapping[str, Any]) -> Iterator[str]:
    for name, value in source.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str):
            if _is_secret(name, value):
                yield value
            for credentials in _URL_CREDENTIALS.findall(value):
                yield credentials.rpartition(":")[2]


def _spellings(secret: str) -> set[str]:
    spellings = {
        *secret.splitlines(),
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
        quote(secret.encode(errors="replace"), safe=""),
    }
    return {spelling for spelling in spellings if len(spelling.strip()) >= SHORTEST}
