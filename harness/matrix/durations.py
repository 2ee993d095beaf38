"""Reads a duration, as a matrix or an option of the command line gives it."""

from __future__ import annotations

import re

_SECONDS_PER_SUFFIX = {"h": 3600, "m": 60, "s": 1, "": 1}


def seconds_in(text: str) -> float:
    """The seconds in a duration such as `90s` or `1h30m`. A plain number is seconds. Raises `ValueError`."""
    typed = re.sub(r"(?<=\d) (?=[hms])|(?<=[hms]) (?=\d)", "", text.strip().lower())
    parts = re.findall(r"(\d+(?:\.\d+)?)([hms]?)", typed)
    # A bare number after a unit, as in 1h30, could be minutes or seconds.
    if "".join(map("".join, parts)) != typed or not parts or (len(parts) > 1 and not parts[-1][1]):
        raise ValueError(f"{text!r} is not a duration such as 90s, 45m or 1h30m")
    return sum(float(number) * _SECONDS_PER_SUFFIX[unit] for number, unit in parts)
