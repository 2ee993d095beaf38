"""Times the making of each miniature, and runs the `architectures` matrix on the CPU with no network.

It prints every case whose status is not the expected one. docs/reference/miniatures.md has the figures.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import yaml

from harness.matrix import loader
from harness.models import ModelRequest
from harness.results import store
from harness.run.planning.models import ModelFetcher
from harness.run.process.clock import Clock
from harness.run.process.launcher import Launcher
from scripts import engines
from tests.engine.conftest import ONE_ATTEMPT

SHIPPED = loader.shipped() / "architectures.yaml"
# Two engines run at once, each on one core.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}


def make_all(python, names, cache):
    seconds, megabytes = {}, {}
    with contextlib.closing(Launcher(python)) as launcher, contextlib.closing(ModelFetcher(launcher)) as fetcher:
        for name in names:
            start = time.monotonic()
            model = fetcher.find(ModelRequest(name, None, True, cache, cache), os.environ, Clock(), 600)
            seconds[name] = time.monotonic() - start
            megabytes[name] = sum(file.stat().st_size for file in Path(model.folder).rglob("*")) / 1e6
    print(f"The first miniature took {seconds.pop(names[0]):.1f} s, with the start of its process.")
    for unit, figures in (("s", seconds), ("MB", megabytes)):
        worst = ", ".join(f"{figures[name]:.1f} ({name})" for name in sorted(figures, key=figures.get)[-3:])
        print(f"Making, in {unit}: the median is {statistics.median(figures.values()):.1f}, and the most are {worst}.")


def run(python, matrix, args):
    matrix["axes"]["seed"] = {f"seed{seed}": {"workload": {"seed": seed}} for seed in args.seeds}
    (args.folder / "matrix.yaml").write_text(yaml.safe_dump(matrix, sort_keys=False))
    (args.folder / "conftest.py").write_text(ONE_ATTEMPT)
    options = ["--device=cpu", "-k", args.k, "-n", "2", f"--matrix-python={python}", "--matrix-report=out"]
    env = os.environ | ONE_THREAD | {"HF_HUB_OFFLINE": "1", "VLLM_MATRIX_CACHE": str(args.folder)}
    with (args.folder / "log").open("w") as log:
        subprocess.run([sys.executable, "-m", "pytest", "matrix.yaml", *options], cwd=args.folder, env=env, stdout=log)
    cases = store.load(args.folder / "out").cases
    for case in cases:
        if case.outcome not in ("passed", "xfailed"):
            print(f"{case.id}: {case.status}: {case.cause.message[:300] if case.cause else case.reason}")
    working = [case for case in cases if case.status == "supported"]
    text = {case.axes["model"] for case in working if case.workloads == ["text"] and "+" not in case.axes["model"]}
    print(f"{dict(Counter(case.status for case in cases))}, with {len(text)} text architectures supported.")
    durations = [case.duration for case in working]
    print(
        f"A supported case took {statistics.median(durations):.1f} s at the median, and {max(durations):.1f} at most."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the miniatures and the report; a new one times the making")
    parser.add_argument("--python", help="an interpreter that has vLLM; the default is the pinned CPU engine")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("-k", default="float32", help="which cases, as for pytest; `auto` is bfloat16")
    args = parser.parse_args()
    args.folder = args.folder.absolute()
    python, matrix = str(args.python or engines.engine("current")), yaml.safe_load(SHIPPED.read_text())
    if not args.folder.exists():
        make_all(python, [variant["model"] for variant in matrix["axes"]["model"].values()], args.folder)
    run(python, matrix, args)


if __name__ == "__main__":
    main()
