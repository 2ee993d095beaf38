"""Finds the `expect` rules that `vllm-matrix accept` can remove, because its new rules replace them for every case.

An `expect` rule says which status some cases (the tests of a matrix) should have. A `Proposal` is a new rule: `body` is
what it expects, and `seen` has the results that it was made from. A case's `live_rules` are the rules that could apply
to it with some package versions, the strongest first.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from harness.matrix.cases.case import Matrix
from harness.results.accept import Proposal, rule_matches


def outdated(matrix: Matrix, proposals: list[Proposal]) -> set[int]:
    """The positions of the matrix's rules that would apply to no case once these proposals are added.

    A rule for a range of versions stays, because a result on one version says nothing of the others. A rule that
    expects `supported` stays too, because it is right again once its cases are fixed.
    """
    proposed_versions = defaultdict(list)
    for proposal in proposals:
        for seen in proposal.seen:
            proposed_versions[seen.case.id].append(proposal.body.get("versions", {}))
    replaced: set[int] = set()
    in_use: set[int] = set()
    for case in matrix.cases:
        versions_seen = []
        for number, rule in case.live_rules():
            if rule.versions in versions_seen:  # A stronger rule for the same versions overrides this one.
                continue
            versions_seen.append(rule.versions)
            is_covered = any(each in ({}, rule.versions) for each in proposed_versions.get(case.id, ()))
            (replaced if is_covered else in_use).add(number)
    return {number for number in replaced - in_use if matrix.file.expect[number].status != "supported"}


def still_needed(matrix: Matrix, proposals: list[Proposal], removed: Collection[int]) -> list[Proposal]:
    """The proposals, without the cases that the matrix describes correctly once the `removed` rules are gone."""
    cases = {case.id: case for case in matrix.cases}
    needed = []
    for proposal in proposals:
        kept = [
            seen
            for seen in proposal.seen
            if not rule_matches(cases[seen.case.id].rule(seen.packages, without=removed), seen.case)
        ]
        if kept:
            needed.append(replace(proposal, seen=kept))
    return needed
