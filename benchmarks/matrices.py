"""Times a whole matrix, with cold caches and then with warm ones. docs/reference/figures.md has the method.

harness   `pytest -m matrix`, with every judge on.
floor     A process for each distinct engine, which builds it and runs `text`, and does nothing else.
baseline  A fresh process for each row, which builds `LLM`, generates ten prompts and checks nothing.
isolated  The harness with `--matrix-isolate`: a process for each cell. Its statuses must be the harness's.

Each has one cache folder for all of its processes.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from harness.matrix import loader
from harness.results import store
from scripts import engines
from tests.running import Project

BARE = Path(__file__).with_name("bare_engine.py")
QUIET = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
IN_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "OMP_WAIT_POLICY": "PASSIVE"}
WITHOUT_THE_DEVICE = ("fetch", "prepare", "lease", "quiet", "score")
DEVICE_AT_WORK = ("build", "generate", "shutdown")


def plain_arguments(arguments):
    """What vLLM's own test passes, and a cache that fits the host."""
    kept = {name: arguments[name] for name in ("model", "max_model_len", "kv_cache_memory_bytes") if name in arguments}
    modes = {name: value for name, value in arguments["compilation_config"].items() if "cudagraph_capture" not in name}
    return kept | {"max_num_seqs": 256, "compilation_config": modes}


class Suite(NamedTuple):
    matrix: Path
    device: str
    engine: str
    beside: tuple
    baseline_arguments: Callable = plain_arguments


SUITES = {
    "rows": Suite(loader.shipped() / "cudagraph_modes.yaml", "cpu", "current", ("floor", "baseline")),
    "simchip": Suite(
        engines.ROOT / "examples/simchip/matrices/graph_modes.yaml",
        "simchip",
        "simchip",
        ("floor", "baseline"),
        baseline_arguments=dict,  # The row's own. Graphs of vLLM's default sizes would take 20 GB of a unit's 2.
    ),
    "features": Suite(loader.shipped() / "features.yaml", "cpu", "current", ("isolated",)),
    "architectures": Suite(loader.shipped() / "architectures.yaml", "cpu", "current", ("isolated",)),
}


def measure(argv, env, folder):
    """Seconds, and the peak of the tree's memory in GiB. Everything that a run caches goes under `folder`."""
    folder.mkdir(exist_ok=True)
    caches = {name: str(folder) for name in ("TMPDIR", "VLLM_CACHE_ROOT", "VLLM_MATRIX_CACHE")}
    start, peak = time.monotonic(), 0
    with (folder / "log").open("w") as log:
        process = psutil.Popen(list(map(str, argv)), env=env | QUIET | caches, stdout=log, stderr=log, cwd=folder)
        while True:
            with contextlib.suppress(psutil.TimeoutExpired):
                code = process.wait(2)
                break
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
    if code:
        raise subprocess.CalledProcessError(code, argv, (folder / "log").read_text()[-3000:])
    return time.monotonic() - start, peak / 2**30


def total(name, runs, held=None):
    """A bare process holds its device for as long as it runs."""
    seconds = sum(seconds for seconds, _ in runs)
    each = ", ".join(f"{seconds:.0f}" for seconds, _ in runs)
    memory = max(peak for _, peak in runs)
    print(
        f"  {name:<9}{seconds:6.0f} s, device held {held or seconds:.0f} s, peak {memory:.1f} GiB  ({each})", flush=True
    )
    return seconds


class SuiteRunner:
    def __init__(self, suite, python, root, selection):
        self.suite, self.python, self.root, self.selection = suite, python, root, selection
        self.env = Project(root).env | {"SIMCHIP_STATE": str(root / "simchip")}
        self.cases = []
        """As the harness ran them last."""

    def harness(self):
        seconds, self.cases = self._pytest("harness")
        return seconds

    def isolated(self):
        seconds, cases = self._pytest("isolated", "--matrix-isolate")
        changed = [one.id for one, other in zip(cases, self.cases, strict=True) if one.status != other.status]
        if changed:
            sys.exit(f"these have another status when isolated: {changed}")
        print("           the statuses are the same")
        return seconds

    def floor(self):
        distinct = [case.arguments for case in self.cases if not case.shared_with]
        return total("floor", [self._bare("workload", each, "floor", IN_PROCESS) for each in distinct])

    def baseline(self):
        rows = [self.suite.baseline_arguments(case.arguments) for case in self.cases]
        return total("baseline", [self._bare("prompts", row, "baseline", {}) for row in rows])

    def _bare(self, mode, arguments, folder, variables):
        return measure([self.python, BARE, mode, json.dumps(arguments)], self.env | variables, self.root / folder)

    def _pytest(self, name, *options):
        # A packaged device must be installed beside the harness.
        argv = [sys.executable if self.suite.device == "cpu" else self.python, "-m", "pytest", self.suite.matrix]
        argv += [f"--device={self.suite.device}", "-k", self.selection, f"--matrix-python={self.python}"]
        run = measure([*argv, f"--matrix-report={self.root / name}/out", *options], self.env, self.root / name)
        cases = store.load(self.root / name / "out").cases
        phases = sum((Counter(case.phases) for case in cases), Counter())
        phases["earlier tries"] = sum(attempt.duration for case in cases for attempt in case.attempts)
        held = sum(seconds for phase, seconds in phases.items() if phase not in WITHOUT_THE_DEVICE)
        seconds = total(name, [run], held)
        built = sum("build" in case.phases for case in cases)
        print(
            f"           {len(cases)} cells, {built} engines:", ", ".join(f"{n} {s:.0f} s" for n, s in phases.items())
        )
        print(f"           held for {held / sum(phases[each] for each in DEVICE_AT_WORK):.2f} times the device's work")
        return seconds, cases


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--python", help="an interpreter that has vLLM; the default is the suite's pinned engine")
    parser.add_argument(
        "--beside", nargs="*", choices=("floor", "baseline", "isolated"), help="the default is the suite's"
    )
    parser.add_argument("--cold-only", action="store_true")
    parser.add_argument("--keep", type=Path, help="a new folder for the logs, reports and caches")
    parser.add_argument("-k", default="", help="only these rows, as for pytest")
    args = parser.parse_args()
    suite = SUITES[args.suite]
    with tempfile.TemporaryDirectory() as temporary:
        root = (args.keep or Path(temporary)).absolute()
        runner = SuiteRunner(suite, args.python or engines.engine(suite.engine), root, args.k)
        for caches in ["cold"] if args.cold_only else ["cold", "warm"]:
            print(f"{args.suite}, {caches} caches", flush=True)
            harness = runner.harness()
            for name in suite.beside if args.beside is None else args.beside:
                other = getattr(runner, name)()
                print(f"           the harness takes {harness / other:.2f} times that", flush=True)


if __name__ == "__main__":
    main()
