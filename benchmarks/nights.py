"""Times `vllm-matrix report --archive` on the last of many nights, and measures its peak memory.

The results are made up. Two runners share the cases. One case has failed since the second night, and the second runner
is offline on every seventh night. Filling the archive is not timed, and takes some minutes at the full size.

Run from the repository's root: python -m benchmarks.nights
"""

from __future__ import annotations

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.results.archive import Archive
from harness.results.history import History
from harness.results.merge import merge
from tests.report.builders import case, crash, evidence, run, saved, speed

SECONDS, MEGABYTES = 20, 500


def nights(cases: int):
    """Yields the runs of one night after another. One case in twenty fails, and which ones depends on the night."""
    axes = [{"backend": str(n % 10), "dtype": str(n // 10 % 5), "seed": str(n // 50)} for n in range(cases)]
    good = [case(axes=each, speed=speed(), **evidence(n)) for n, each in enumerate(axes)]
    bad = [case("wrong_output", each, **evidence(n, wrong=True)) for n, each in enumerate(axes)]
    for night in itertools.count():
        tonight = [(bad if (n + night // 3) % 20 == 0 else good)[n] for n in range(cases)]
        tonight[0] = crash("the oldest failure", axes[0]) if night else good[0]
        shares = {"first": tonight[: cases // 2], "second": tonight[cases // 2 :]}
        online = ["first"] if night % 7 == 4 else list(shares)
        yield [run(*shares[runner], runner=runner, night=night, vllm=f"0.{night // 10}.0") for runner in online]


def prepare(folder: Path, cases: int, count: int) -> None:
    """Write the archive as the earlier reports would have left it, and the last night's runs."""
    (folder / "nights").mkdir()
    source, history, archive = nights(cases), History(), Archive(folder / "nights")
    for night in map(merge, itertools.islice(source, count - 1)):
        history.add(night)
        archive.add(history.stored(night))
    for results in next(source):
        saved(results, folder / "results" / results.runner)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2_000)
    parser.add_argument("--nights", type=int, default=300)
    parser.add_argument("--prepare", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.prepare:
        prepare(args.prepare, args.cases, args.nights)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        # Linux counts a parent's memory in its child's peak, so this process must stay small.
        subprocess.run([sys.executable, "-m", "benchmarks.nights", *sys.argv[1:], f"--prepare={folder}"], check=True)
        argv = [Path(sys.executable).with_name("vllm-matrix"), "report", "results", "--archive=nights", "--out=site"]
        start = time.monotonic()
        with subprocess.Popen(argv, cwd=folder) as command:
            _, status, usage = os.wait4(command.pid, 0)
        seconds, megabytes = time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6
        assert status == 0
        assert "since 2026-03-02" in Path(folder, "site/index.html").read_text(), "the oldest failure lost its date"
    print("| Cases | Nights | Time | Processor time | Peak memory |\n|---|---|---|---|---|")
    processor = usage.ru_utime + usage.ru_stime
    print(f"| {args.cases:,} | {args.nights} | {seconds:.1f} s | {processor:.1f} s | {megabytes:.0f} MB |")
    return int(seconds >= SECONDS or megabytes >= MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
