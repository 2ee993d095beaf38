"""Times a whole matrix, with cold caches and then with warm ones. docs/reference/figures.md has the method.

harness   `pytest -m matrix`, with every judge on.
baseline  A fresh process for each row, which builds `LLM`, generates ten prompts and checks nothing.
isolated  The harness with `--matrix-isolate`: a process for each cell. Its statuses must be the harness's.

Each has one cache folder for all of its processes.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

from harness.matrix import loader
from harness.results import store
from scripts import engines
from tests.running import Project

BARE = "import json, sys, vllm; vllm.LLM(**json.loads(sys.argv[1])).generate(['Hello, my name is'] * 10)"
QUIET = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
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
    beside: str
    baseline_arguments: Callable = plain_arguments


SUITES = {
    "rows": Suite(loader.shipped() / "cudagraph_modes.yaml", "cpu", "current", "baseline"),
    "simchip": Suite(
        engines.ROOT / "examples/simchip/matrices/graph_modes.yaml",
        "simchip",
        "simchip",
        "baseline",
        baseline_arguments=dict,  # The row's own. Graphs of vLLM's default sizes would take 20 GB of a unit's 2.
    ),
    "features": Suite(loader.shipped() / "features.yaml", "cpu", "current", "isolated"),
    "architectures": Suite(loader.shipped() / "architectures.yaml", "cpu", "current", "isolated"),
}


class Usage(NamedTuple):
    seconds: float
    gib: float
    """The peak memory of all processes together."""
    own_gib: float
    """The same without the engines that the harness has forked."""


def forked_engines(processes):
    """A fork server's descendants are in its session, except for the jobs that it has forked and their processes."""
    servers = [each for each in processes if each.cmdline()[-2:-1] == ["server"] and os.getsid(each.pid) == each.pid]
    return {each for server in servers for each in server.children(True) if os.getsid(each.pid) != server.pid}


def measure(argv, env, folder, codes=(0,)):
    """Run a command, which must exit with one of `codes`. Everything that it caches goes under `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    caches = {name: str(folder) for name in ("TMPDIR", "VLLM_CACHE_ROOT", "VLLM_MATRIX_CACHE")}
    start, peak, own_peak = time.monotonic(), 0, 0
    with (folder / "log").open("w") as log:
        process = psutil.Popen(list(map(str, argv)), env=env | QUIET | caches, stdout=log, stderr=log, cwd=folder)
        while True:
            with contextlib.suppress(psutil.TimeoutExpired):
                code = process.wait(2)
                break
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                sizes = {each: each.memory_full_info().pss / 2**30 for each in (process, *process.children(True))}
                peak = max(peak, sum(sizes.values()))
                own_peak = max(own_peak, sum(sizes[each] for each in sizes.keys() - forked_engines(sizes)))
    if code not in codes:
        raise subprocess.CalledProcessError(code, argv, (folder / "log").read_text()[-3000:])
    return Usage(time.monotonic() - start, peak, own_peak)


def describe_phases(cases):
    """Print where the time of every attempt went. The CPU is never locked, so its phases count as a card's would."""
    attempts = [attempt for case in cases for attempt in (case, *case.attempts)]
    phases = sum((Counter(attempt.phases) for attempt in attempts), Counter())
    held = sum(seconds for phase, seconds in phases.items() if phase not in WITHOUT_THE_DEVICE)
    working = sum(phases[each] for each in DEVICE_AT_WORK)
    print(f"    {sum('build' in attempt.phases for attempt in attempts)} builds:", end=" ")
    print(", ".join(f"{phase} {seconds:.0f} s" for phase, seconds in phases.items()))
    print(f"    the device was held for {held:.0f} s, which is {held / working:.3f} times its work", flush=True)


class SuiteRunner:
    """`harness`, `isolated` and `baseline` each return the seconds that a cell took on average."""

    def __init__(self, suite, python, root, selection, every):
        self.suite, self.python, self.root, self.selection, self.every = suite, python, root, selection, every
        self.env = Project(root).env | {"SIMCHIP_STATE": str(root / "simchip")}
        self.cases = []
        """As the harness ran them last."""

    def harness(self):
        seconds, self.cases = self._pytest("harness", self.suite.matrix, "-k", self.selection)
        return seconds

    def isolated(self):
        # A model keeps all of its cells, because only the first of them pays for vLLM's inspection of its class.
        models = list(dict.fromkeys(case.axes.get("model") for case in self.cases))[:: self.every]
        statuses = {case.id: case.status for case in self.cases if case.axes.get("model") in models}
        tests = [f"{self.suite.matrix}::{name}" for name in statuses]
        seconds, cases = self._pytest("isolated", *tests, "--matrix-isolate")
        if changed := statuses.items() ^ {(case.id, case.status) for case in cases}:
            sys.exit(f"these have another status when isolated: {sorted(changed)}")
        print("    the statuses are the same")
        return seconds

    def baseline(self):
        rows = [json.dumps(self.suite.baseline_arguments(case.arguments)) for case in self.cases]
        runs = [measure([self.python, "-c", BARE, row], self.env, self.root / "baseline") for row in rows]
        seconds = sum(run.seconds for run in runs)
        print(f"  baseline: {len(runs)} cells in {seconds:.0f} s, peak {max(run.gib for run in runs):.1f} GiB")
        return seconds / len(runs)

    def _pytest(self, name, *options):
        # A packaged device must be installed beside the harness.
        argv = [sys.executable if self.suite.device == "cpu" else self.python, "-m", "pytest", *options]
        argv += [f"--device={self.suite.device}", f"--matrix-python={self.python}"]
        # A failed case is a verdict too. Some of vLLM's faults come on only some processors, and so have no rule.
        run = measure([*argv, f"--matrix-report={self.root / name}/out"], self.env, self.root / name, codes=(0, 1))
        cases = store.load(self.root / name / "out").cases
        print(f"  {name}: {len(cases)} cells in {run.seconds:.0f} s, peak {run.gib:.1f} GiB", end="")
        print(f", and {run.own_gib:.1f} without forked engines")
        print("   ", dict(Counter(f"{case.status} ({case.outcome})" for case in cases)))
        describe_phases(cases)
        return run.seconds / len(cases), cases


def with_one_workload(suite, workload, root):
    """The same suite on a copy of its matrix, in which every case names this workload."""
    matrix = yaml.safe_load(suite.matrix.read_text())
    matrix["axes"]["workload"] = workload
    (root / suite.matrix.name).write_text(yaml.safe_dump(matrix, sort_keys=False))
    return suite._replace(matrix=root / suite.matrix.name)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--python", help="an interpreter that has vLLM; the default is the suite's pinned engine")
    parser.add_argument("--alone", action="store_true", help="time only the harness")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="isolate only the cells of every Nth model")
    parser.add_argument("--workload", help="run only this workload in each case")
    parser.add_argument("--cold-only", action="store_true")
    parser.add_argument("--keep", type=Path, help="a new folder for the logs, reports and caches")
    parser.add_argument("-k", default="", help="only these rows, as for pytest")
    args = parser.parse_args()
    suite = SUITES[args.suite]
    with tempfile.TemporaryDirectory() as temporary:
        root = (args.keep or Path(temporary)).absolute()
        root.mkdir(parents=True, exist_ok=True)
        suite = with_one_workload(suite, args.workload, root) if args.workload else suite
        runner = SuiteRunner(suite, args.python or engines.engine(suite.engine), root, args.k, args.every)
        for caches in ["cold"] if args.cold_only else ["cold", "warm"]:
            print(f"{args.suite}, {caches} caches", flush=True)
            harness = runner.harness()
            if not args.alone:
                ratio = getattr(runner, suite.beside)() / harness
                print(f"  the harness gives {ratio:.2f} times as many cells an hour", flush=True)


if __name__ == "__main__":
    main()
