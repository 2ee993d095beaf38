"""Collection at 10,000 and 100,000 cases, the pairwise sample, and with `--python`, 200 configuration cases."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from harness.matrix import loader
from harness.matrix.cases import sample
from tests.running import Project


def variants(axes, values):
    return {f"axis{n}": {f"v{value}": {} for value in range(values)} for n in range(axes)}


def measure(project, *arguments):
    """Seconds, and the peak memory in MiB of the largest process."""
    start = time.monotonic()
    process = project.start("-m", "matrix", "-qq", *arguments)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, output
    return time.monotonic() - start, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="an interpreter that has vLLM for the CPU")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        project = Project(Path(root))
        for axes in (4, 5):
            project.matrix(axes={"device": "cpu", **variants(axes, 10)})
            print("collecting {:,} cases: {:.1f} s, {:.0f} MiB".format(10**axes, *measure(project, "--collect-only")))
        cases = loader.load(project.matrix(axes={"device": "cpu", **variants(6, 4)})).cases
        sizes = [len(sample.pairwise(cases, str(seed))) for seed in range(30)]
        print(f"pairwise sample of {len(cases):,} cases, 30 seeds: {min(sizes)} to {max(sizes)}")
        if args.python:
            modes = ["NONE", "PIECEWISE", "FULL", "FULL_DECODE_ONLY", "FULL_AND_PIECEWISE"]
            axes = {"cudagraph_mode": modes, "compilation_mode": [0, 3], "max_num_seqs": list(range(1, 21))}
            project.matrix(stage="config", axes={"device": "cpu", **axes})
            for workers in (0, 2):
                seconds, _ = measure(project, f"--matrix-python={args.python}", f"-n{workers}")
                print(f"200 configuration cases, -n {workers}: {seconds:.1f} s")


if __name__ == "__main__":
    main()
