"""Picks a pairwise sample: a small subset of the cases that still has every pair of labels that any case has.

A *case* is one test. It has one *label*, the name of a value, on each axis of its matrix file. A *row* is a case's
labels by axis.
"""

from __future__ import annotations

import hashlib
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from harness.matrix.cases.case import Case
from harness.matrix.cases.selection import Row

Value = tuple[str, str]
"""An axis and one of its labels."""
Pair = tuple[Value, Value]

MAX_TRIES = 40
EFFORT = 200_000
"""The limit on the number of tries times the number of cases, so that a large matrix gets fewer tries."""


def pairs(row: Row) -> list[Pair]:
    """Return each pair of a case's labels. A case with only one axis pairs its label with itself."""
    return list(itertools.combinations(sorted(row.items()), 2)) or [(value, value) for value in row.items()]


def all_pairs(rows: Iterable[Row]) -> set[tuple[str, Pair]]:
    """Return the pairs that each device has. A pair that works on one device may still fail on another."""
    return {(row["device"], pair) for row in rows for pair in pairs(row)}


def pairwise(cases: Sequence[Case], seed: str) -> set[str]:
    """Return the ids of the sampled cases: for each device, the smallest result of several random tries.

    The result depends only on the cases and the seed, so all CI jobs and xdist workers pick the same sample.
    """
    by_device: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.id):
        by_device[case.device].append(case)
    chosen: set[str] = set()
    for group in by_device.values():
        cover = _PairCover([case.axes for case in group])
        generator = random.Random(hashlib.sha256(seed.encode()).digest())
        tries = [cover.attempt(generator) for _ in range(max(1, min(MAX_TRIES, EFFORT // len(group))))]
        chosen.update(group[position].id for position in min(tries, key=len))
    return chosen


class _PairCover:
    """A greedy search for a few rows that together have all pairs.

    A set of rows is stored as an integer with one bit for each row. So one bitwise operation handles all rows at once.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        bits: dict[Value, bytearray] = defaultdict(lambda: bytearray(len(rows) // 8 + 1))
        for position, row in enumerate(rows):
            for value in row.items():
                bits[value][position // 8] |= 1 << position % 8
        self._rows_with = {value: int.from_bytes(mask, "little") for value, mask in bits.items()}
        self._pairs = sorted({pair for row in rows for pair in pairs(row)})

    def attempt(self, generator: random.Random) -> list[int]:
        """Return the positions of rows that cover all pairs, taking the pairs in a random order."""
        # `shuffle` is not used, because Python promises the same sequence in every version only for `random()`.
        order = sorted(self._pairs, key=lambda _: generator.random())
        uncovered = dict.fromkeys(order)
        chosen = []
        for pair in order:
            if pair in uncovered:
                chosen.append(self._best_row(pair, uncovered, generator))
                for covered in pairs(self._rows[chosen[-1]]):
                    uncovered.pop(covered, None)
        return self._without_redundant(chosen)

    def _best_row(self, pair: Pair, uncovered: Iterable[Pair], generator: random.Random) -> int:
        """Return the position of a row that has `pair`, and as many uncovered pairs as possible."""
        rows = self._rows_with[pair[0]] & self._rows_with[pair[1]]
        has_several_rows = rows & (rows - 1)
        # Count each row's uncovered pairs in binary. `digits[n]` is the set of rows whose count has bit n set.
        digits: list[int] = []
        for first, second in uncovered if has_several_rows else ():
            carry = rows & self._rows_with[first] & self._rows_with[second]
            for place, digit in enumerate(digits):
                if not carry:
                    break
                digits[place], carry = digit ^ carry, digit & carry
            if carry:
                digits.append(carry)
        # Keep the rows with the highest count.
        for digit in reversed(digits):
            rows = rows & digit or rows
        # Of those, take the first one at or after a random position.
        start = int(generator.random() * rows.bit_length())
        later = rows >> start
        return start + (later & -later).bit_length() - 1

    def _without_redundant(self, chosen: list[int]) -> list[int]:
        """Drop each chosen row whose pairs are all covered by other chosen rows."""
        counts = Counter(pair for position in chosen for pair in pairs(self._rows[position]))
        kept = []
        for position in chosen:
            row_pairs = pairs(self._rows[position])
            if all(counts[pair] > 1 for pair in row_pairs):
                counts.subtract(row_pairs)
            else:
                kept.append(position)
        return kept
