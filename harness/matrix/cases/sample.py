"""A small set of cases in which every allowed pair of axis values meets."""

from __future__ import annotations

import hashlib
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from harness.matrix.cases.case import Case

Value = tuple[str, str]
Pair = tuple[Value, Value]
Row = Mapping[str, str]

MAX_TRIES = 40
EFFORT = 200_000
"""Tries times cases. A larger matrix gets fewer tries, so that time grows only with its size."""


def pairs(row: Row) -> list[Pair]:
    return list(itertools.combinations(sorted(row.items()), 2)) or [(value, value) for value in row.items()]


def all_pairs(rows: Iterable[Row]) -> set[tuple[str, Pair]]:
    """A pair counts once for each device: what works on one says nothing of another."""
    return {(row["device"], pair) for row in rows for pair in pairs(row)}


def pairwise(cases: Sequence[Case], seed: str) -> set[str]:
    """The ids of the sample. It depends on the cases and the seed alone, so shards and workers agree on it."""
    by_device: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.id):
        by_device[case.device].append(case)
    chosen: set[str] = set()
    for group in by_device.values():
        cover = _Cover([case.axes for case in group])
        generator = random.Random(hashlib.sha256(seed.encode()).digest())
        tries = [cover.attempt(generator) for _ in range(max(1, min(MAX_TRIES, EFFORT // len(group))))]
        chosen.update(group[position].id for position in min(tries, key=len))
    return chosen


class _Cover:
    """Greedy set cover. A set of rows is an integer with one bit for each, so a choice takes no pass over them."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        bits: dict[Value, bytearray] = defaultdict(lambda: bytearray(len(rows) // 8 + 1))
        for position, row in enumerate(rows):
            for value in row.items():
                bits[value][position // 8] |= 1 << position % 8
        self._having = {value: int.from_bytes(mask, "little") for value, mask in bits.items()}
        self._pairs = sorted({pair for row in rows for pair in pairs(row)})

    def attempt(self, generator: random.Random) -> list[int]:
        # `random()` is the one method that Python promises to keep the same from version to version.
        order = sorted(self._pairs, key=lambda _: generator.random())
        open_pairs = dict.fromkeys(order)
        chosen = []
        for pair in order:
            if pair in open_pairs:
                chosen.append(self._best_row(pair, open_pairs, generator))
                for covered in pairs(self._rows[chosen[-1]]):
                    open_pairs.pop(covered, None)
        return self._without_spare(chosen)

    def _best_row(self, pair: Pair, open_pairs: Iterable[Pair], generator: random.Random) -> int:
        """Among the rows that have `pair`, one with the most open pairs."""
        rows = self._having[pair[0]] & self._having[pair[1]]
        digits: list[int] = []  # Each row's count of open pairs, in binary: one integer for each digit.
        for first, second in open_pairs if rows & (rows - 1) else ():
            carry = rows & self._having[first] & self._having[second]
            for place, digit in enumerate(digits):
                if not carry:
                    break
                digits[place], carry = digit ^ carry, digit & carry
            if carry:
                digits.append(carry)
        for digit in reversed(digits):
            rows = rows & digit or rows
        start = int(generator.random() * rows.bit_length())
        later = rows >> start
        return start + (later & -later).bit_length() - 1

    def _without_spare(self, chosen: list[int]) -> list[int]:
        counts = Counter(pair for position in chosen for pair in pairs(self._rows[position]))
        kept = []
        for position in chosen:
            own = pairs(self._rows[position])
            if all(counts[pair] > 1 for pair in own):
                counts.subtract(own)
            else:
                kept.append(position)
        return kept
