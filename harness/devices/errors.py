"""What a runtime's message means: by the device's own patterns, and then by those in `errors.yaml`."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Iterable
from pathlib import Path

import yaml

from harness.devices.protocol import Device
from harness.matrix.schema.matrix_file import KnownErrors

BUILT_IN = Path(__file__).with_name("errors.yaml")


class Meaning(enum.Enum):
    """Each value is a key of `KnownErrors`."""

    HARDWARE_FAULT = "hardware_fault"
    UNAVAILABLE = "unavailable"
    OUT_OF_MEMORY = "out_of_memory"
    CRASH = "crash"


class ErrorPatterns:
    def __init__(self, own: KnownErrors | None = None) -> None:
        self._own = own or KnownErrors()

    def meaning(self, message: str) -> Meaning | None:
        for known in (self._own, _built_in()):
            for meaning in Meaning:
                if any(re.search(pattern, message) for pattern in getattr(known, meaning.value)):
                    return meaning
        return None


def errors_of(device: Device | None) -> KnownErrors:
    """A device need not have any. Raises `ValidationError` for a package's that are malformed."""
    return KnownErrors.model_validate(getattr(device, "errors", None))


def joined(layers: Iterable[KnownErrors]) -> KnownErrors:
    dumps = [layer.model_dump() for layer in layers]
    return KnownErrors(**{key: [each for dump in dumps for each in dump[key]] for key in KnownErrors.model_fields})


@functools.cache
def _built_in() -> KnownErrors:
    entries = yaml.safe_load(BUILT_IN.read_bytes())
    return KnownErrors(**{meaning: [entry["match"] for entry in known] for meaning, known in entries.items()})
