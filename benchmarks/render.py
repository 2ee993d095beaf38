"""Times the making of the HTML report at 5,000 and 50,000 cases.

Run from the repository's root: python -m benchmarks.render
"""

from __future__ import annotations

import statistics
import time

from harness.report.html import render
from tests.report.builders import large

SIZES = (5_000, 50_000)
ROUNDS = 2


def main() -> None:
    """The sizes take turns and get equal work, so that both meet the same noise."""
    nights = {size: (large(size), large(size, night=1)) for size in SIZES}
    seconds: dict[int, list[float]] = {size: [] for size in SIZES}
    pages = {}
    for _ in range(ROUNDS):
        for size, (baseline, tonight) in nights.items():
            for _ in range(max(SIZES) // size):
                start = time.process_time()
                pages[size] = render([tonight], baseline)
                seconds[size].append(time.process_time() - start)
    print("| Cases | Render, mean CPU time | Size |\n|---|---|---|")
    for size, page in pages.items():
        print(f"| {size:,} | {statistics.mean(seconds[size]):.2f} s | {len(page.encode()) / 1e6:.1f} MB |")


if __name__ == "__main__":
    main()
