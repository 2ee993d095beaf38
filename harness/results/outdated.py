"""The rules that `accept` can remove, since no case would ever be held to them again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from harness.matrix.cases.case import Matrix
from harness.results.accept import Proposal, holds


def outdated(matrix: Matrix, proposals: list[Proposal]) -> set[int]:
    """The positions of the rules whose last cases these proposals take over.

    A rule for a range of versions stays, as one version does not speak for the rest. So does one that expects
    `supported`, which is what its cases return to.
    """
    pins = defaultdict(list)
    for proposal in proposals:
        for seen in proposal.seen:
            pins[seen.case.id].append(proposal.body.get("versions", {}))
    taken_over: set[int] = set()
    in_use: set[int] = set()
    for case in matrix.cases:
        above = []
        for number, rule in case.live_rules():
            if rule.versions in above:  # A later rule has taken this case already.
                continue
            above.append(rule.versions)
            is_covered = any(pin in ({}, rule.versions) for pin in pins.get(case.id, ()))
            (taken_over if is_covered else in_use).add(number)
    return {number for number in taken_over - in_use if matrix.rules[number][1].status != "supported"}


def still_needed(matrix: Matrix, proposals: list[Proposal], removed: Collection[int]) -> list[Proposal]:
    """Without the cases that the rules which remain describe rightly."""
    cases = {case.id: case for case in matrix.cases}
    needed = []
    for proposal in proposals:
        kept = [
            (seen, selector)
            for seen, selector in zip(proposal.seen, proposal.selectors, strict=True)
            if not holds(cases[seen.case.id].rule(seen.packages, without=removed), seen.case)
        ]
        if kept:
            needed.append(replace(proposal, seen=[each for each, _ in kept], selectors=[each for _, each in kept]))
    return needed
