"""Builds the link to each cell of the page: `MATRIX::ID@RUNNER`.

A cell shows one result of a case (one test of a matrix). The result's setup is the runner (CI machine), hardware and
software versions that it ran on.

A link names the runner by its label and not by its position, so it stays valid when other runners come and go.
`page/scripts/links.js` finds the cell of a link whose version has moved, or whose case has changed shard.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.report.content.setups import distinguishing_keys, setup_facts
from harness.report.text import plain
from harness.results.reading import Setup


class Place(NamedTuple):
    """The part of a link that says where one result of a case ran."""

    suffix: str
    """What follows the case's name in this report's link, such as `@h100`."""
    link_parts: tuple[str, ...]
    """The result's runner, hardware and versions. A link from another report may name any of them after an `@`."""


def as_html_id(text: str) -> str:
    """Text in the form that an HTML id allows, which has no white space."""
    return "_".join(plain(text).split())


def refers_to(link: str, name: str, setup: Setup) -> bool:
    """Whether a link, such as `m::device=cuda@h100`, names the case `name` and the setup on which it ran."""
    after_name = link.removeprefix(f"{as_html_id(name)}@")
    return after_name != link and set(after_name.split("@")) <= set(link_parts([setup]))


def places(setups: Sequence[Setup]) -> list[Place]:
    """A `Place` for each result of one case, given the setup of each.

    The suffix is the label that `--matrix-runner` gave the runner.
    Hardware or versions are added only if the label does not identify the result.
    """
    found: list[Place] = []
    # The facts of a setup are texts by key, such as `{"runner": "h100", "vllm": "vllm 0.35.0"}`.
    all_facts = [setup_facts([setup]) for setup in setups]
    runners = [as_html_id(setup.runner or "") for setup in setups]
    for position, (runner, facts) in enumerate(zip(runners, all_facts, strict=True)):
        # A result with a label must differ from those with the same label. One without must differ from all others.
        others = [other for n, other in enumerate(all_facts) if n != position and runner in ("", runners[n])]
        details = [facts[key] for key in distinguishing_keys(facts, others) if key != "runner" and key in facts]
        if any(set(details) <= set(other.values()) for other in others):
            # No fact identifies this result, but each cell of a page needs an id of its own.
            details = [str(position + 1)]
        suffix = "".join(f"@{as_html_id(text)}" for text in (runner, *details) if text)
        found.append(Place(suffix, link_parts([setups[position]])))
    return found


def link_parts(setups: Iterable[Setup]) -> tuple[str, ...]:
    """All that a link to a result on one of these setups may have after an `@`."""
    texts = (text for setup in setups for text in setup_facts([setup]).values())
    return tuple(dict.fromkeys(part for text in texts for part in as_html_id(text).split("@")))
