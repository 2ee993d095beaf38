"""Classifies the error messages of vendors' runtimes: as a hardware fault, as out of memory, and so on."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Iterable, Sequence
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
        found = self._first_match(message)
        return found[1] if found else None

    def most_telling(self, lines: Sequence[str]) -> tuple[str, Meaning] | None:
        """The line that best explains a failure, with its meaning. None if no line matches a pattern.

        A specific phrase outranks a general one, and then the more serious meaning wins, and then the earlier line.
        """
        matches = [(line, *found) for line in lines if (found := self._first_match(line))]
        best = min(matches, key=lambda match: (match[1], list(Meaning).index(match[2])), default=None)
        return (best[0], best[2]) if best else None

    def _first_match(self, message: str) -> tuple[bool, Meaning] | None:
        """Whether the first pattern that is found is a general phrase, and its meaning."""
        for is_general, patterns in ((False, self._own), (False, _built_in(False)), (True, _built_in(True))):
            for meaning in Meaning:
                if any(re.search(pattern, message) for pattern in getattr(patterns, meaning.value)):
                    return is_general, meaning
        return None


def errors_of(device: Device | None) -> KnownErrors:
    """The patterns in the device's optional `errors` attribute. Raises `ValidationError` if they are malformed."""
    return KnownErrors.model_validate(getattr(device, "errors", None))


def merge_errors(layers: Iterable[KnownErrors]) -> KnownErrors:
    """Join several sets of patterns into one, with the patterns of earlier sets first."""
    dumps = [layer.model_dump() for layer in layers]
    return KnownErrors(**{key: [each for dump in dumps for each in dump[key]] for key in KnownErrors.model_fields})


@functools.cache
def _built_in(general: bool) -> KnownErrors:
    groups = yaml.safe_load(BUILT_IN.read_bytes())
    return KnownErrors(
        **{
            meaning: [entry["match"] for entry in group if entry.get("general", False) == general]
            for meaning, group in groups.items()
        }
    )
