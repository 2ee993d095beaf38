"""The link to each cell: `MATRIX::ID@RUNNER`, which stays as other runners come and go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.report import lanes
from harness.report.text import plain
from harness.results.reading import Setup


class Place(NamedTuple):
    """Where one of a case's results ran, as a link says it."""

    suffix: str
    """What follows the case's name in its link."""
    answers_to: tuple[str, ...]
    """All that a link from another night, or from an earlier release, may say of it after an `@`."""


def word(text: str) -> str:
    """Text as it stands in an element's id."""
    return "_".join(plain(text).split())


def means(link: str, name: str, setup: Setup) -> bool:
    """Whether a link, such as `m::device=cuda@h100`, names this result of a case, and says where it ran."""
    said = link.removeprefix(f"{word(name)}@")
    return said != link and set(said.split("@")) <= set(_parts(lanes.facts([setup]).values()))


def places(setups: Sequence[Setup]) -> list[Place]:
    """One for each result of one case. Hardware or versions are named only where the runner's label is not enough."""
    found: list[Place] = []
    described = [lanes.facts([setup]) for setup in setups]
    runners = [word(setup.runner or "") for setup in setups]
    for at, (runner, own) in enumerate(zip(runners, described, strict=True)):
        said, known = [runner], list(own.values())
        # An unlabelled result has only its hardware and versions to set it apart, from labelled ones too.
        rivals = [other for n, other in enumerate(described) if n != at and runner in ("", runners[n])]
        if rivals:
            number = str(at + 1)  # The first release numbered such results.
            telling = [own[key] for key in lanes.telling_keys(own, rivals) if key != "runner" and key in own]
            unique = all(not set(telling) <= set(rival.values()) for rival in rivals)
            said += telling if unique else [number]
            known.append(number)
        suffix = "".join(f"@{word(text)}" for text in said if text)
        found.append(Place(suffix, _parts(known)))
    return found


def _parts(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(part for text in texts for part in word(text).split("@"))
