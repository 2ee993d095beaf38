"""Classifies the error messages of vendors' runtimes: as a hardware fault, as out of memory, and so on."""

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
    """What an error message means. Each value is a field of `KnownErrors`, and a key in `errors.yaml`."""

    HARDWARE_FAULT = "hardware_fault"
    UNAVAILABLE = "unavailable"
    OUT_OF_MEMORY = "out_of_memory"
    CRASH = "crash"


class ErrorPatterns:
    """Regular expressions for error messages: one device's (`own`), and then the built-in ones from `errors.yaml`."""

    def __init__(self, own: KnownErrors | None = None) -> None:
        self._own = own or KnownErrors()

    def meaning(self, message: str) -> Meaning | None:
        """The meaning of the first pattern that is found in `message`, or None if no pattern is found."""
        for patterns in (self._own, _built_in()):
            for meaning in Meaning:
                if any(re.search(pattern, message) for pattern in getattr(patterns, meaning.value)):
                    return meaning
        return None


def errors_of(device: Device | None) -> KnownErrors:
    """The patterns in the device's optional `errors` attribute. Raises `ValidationError` if they are malformed."""
    return KnownErrors.model_validate(getattr(device, "errors", None))


def merge_errors(layers: Iterable[KnownErrors]) -> KnownErrors:
    """Join several sets of patterns into one, with the patterns of earlier sets first."""
    dumps = [layer.model_dump() for layer in layers]
    return KnownErrors(**{key: [each for dump in dumps for each in dump[key]] for key in KnownErrors.model_fields})


@functools.cache
def _built_in() -> KnownErrors:
    entries = yaml.safe_load(BUILT_IN.read_bytes())
    return KnownErrors(**{meaning: [entry["match"] for entry in group] for meaning, group in entries.items()})
