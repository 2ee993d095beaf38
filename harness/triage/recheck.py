"""Runs a stored case again, and finds the first of several interpreters in which it fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from harness.results.record import CaseResult
from harness.triage.sameness import Likeness, likeness
from harness.triage.subject import Subject


@dataclass(frozen=True)
class Outcome:
    likeness: Likeness
    record: CaseResult
    packages: Mapping[str, str]


@dataclass(frozen=True)
class Boundary:
    """Positions among the interpreters. Those between the two could not tell."""

    last_good: int | None
    first_bad: int | None


def recheck(subject: Subject, python: str | None, repeat: int) -> Outcome:
    """With no shortcut, since the code changes from one call to the next. It is healthy only if it is every time."""
    case = subject.case()
    with subject.bench(python) as bench:
        for _ in range(repeat):
            record = bench.secrets.record(bench.once(case, isolated=True).record)
            if (like := likeness(subject.record, record)) is not Likeness.HEALTHY:
                break
        packages = bench.machine.packages(case.given().get("env"))
        return Outcome(like, record, {"python": packages.python, **packages.installed})


def boundary(count: int, tried: Callable[[int], Likeness]) -> Boundary:
    """By bisection, for interpreters from the oldest to the newest. One that ends otherwise is passed over."""
    good, bad, open_ones = None, None, list(range(count))
    while open_ones:
        middle = open_ones[len(open_ones) // 2]
        like = tried(middle)
        if like is Likeness.SAME:
            bad, open_ones = middle, [each for each in open_ones if each < middle]
        elif like is Likeness.HEALTHY:
            good, open_ones = middle, [each for each in open_ones if each > middle]
        else:
            open_ones.remove(middle)
    return Boundary(good, bad)


def differences(good: Mapping[str, str], bad: Mapping[str, str]) -> Iterator[str]:
    for name in sorted(good.keys() | bad.keys()):
        if good.get(name) != bad.get(name):
            yield f"{name}: {good.get(name, 'absent')} -> {bad.get(name, 'absent')}"
