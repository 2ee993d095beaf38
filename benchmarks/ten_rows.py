"""Times the ten graph x compile rows on the CPU, with cold caches and then with warm ones.

harness   `pytest -m matrix`, with the judge on.
baseline  A fresh process for each row, which builds `LLM` with its defaults, generates ten prompts and checks nothing.
floor     A process for each distinct engine, which builds it and runs the workload, and does nothing else.

Each of the three has one cache folder for all of its processes.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from harness.matrix import loader
from harness.results import store
from tests.running import Project

BARE = Path(__file__).with_name("bare_engine.py")
QUIET = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
IN_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "OMP_WAIT_POLICY": "PASSIVE"}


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


def report(name, runs):
    total = sum(seconds for seconds, _ in runs)
    each = ", ".join(f"{seconds:.0f}" for seconds, _ in runs)
    print(f"  {name:<9}{total:6.0f} s, peak {max(peak for _, peak in runs):.1f} GiB  ({each})", flush=True)
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", required=True, help="an interpreter that has vLLM for the CPU")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("-k", default="", help="only these rows, as for pytest")
    parser.add_argument("--no-baseline", action="store_true", help="leave out the baseline, which takes longest")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        env = Project(root).env

        def bare(mode, arguments, folder, variables):
            return measure([args.python, BARE, mode, json.dumps(arguments)], env | variables, root / folder)

        for caches in ("cold", "warm"):
            print(f"{caches} caches", flush=True)
            argv = [
                sys.executable,
                "-m",
                "pytest",
                loader.shipped() / "cudagraph_modes.yaml",
                "--device=cpu",
                "-k",
                args.k,
            ]
            argv += [f"--matrix-python={args.python}", f"--matrix-model={args.model}", f"--matrix-report={root}/out"]
            harness = report("harness", [measure(argv, env, root / "harness")])
            cases = store.load(root / "out").cases
            phases = sum((Counter(case.phases) for case in cases), Counter())
            print("          ", ", ".join(f"{phase} {seconds:.0f} s" for phase, seconds in phases.items()), flush=True)

            engines = [case.arguments | {"worker_extension_cls": ""} for case in cases if not case.shared_with]
            floor = report("floor", [bare("workload", each, "floor", IN_PROCESS) for each in engines])
            print(f"  the harness is at {harness / floor:.2f} times the floor", flush=True)
            if args.no_baseline:
                continue
            rows = [plain_arguments(case.arguments) for case in cases]
            runs = [bare("prompts", row, "baseline", {}) for row in rows]
            print(f"  the harness is {report('baseline', runs) / harness:.2f} times as fast", flush=True)
        if not args.no_baseline:
            inside = bare("prompts", rows[0], "baseline", IN_PROCESS)[0]
            print(f"the baseline's first row takes {runs[0][0]:.0f} s, and {inside:.0f} s with the engine in process")


def plain_arguments(arguments):
    """What vLLM's own test passes, and a cache that fits the host."""
    kept = {name: arguments[name] for name in ("model", "max_model_len", "kv_cache_memory_bytes") if name in arguments}
    modes = {
        name: value for name, value in arguments["compilation_config"].items() if name != "cudagraph_capture_sizes"
    }
    return kept | {"max_num_seqs": 256, "compilation_config": modes}


if __name__ == "__main__":
    main()
