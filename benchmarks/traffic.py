"""Times the `traffic` workload on the CPU engine.

short  `smoke.yaml`, as `make matrix` runs it: with only `text`, and with the default, which adds the short `traffic`.
large  A miniature with a context of 32,768 tokens and 256 requests at once.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.matrices import measure
from harness.matrix import loader
from harness.results import store
from scripts import engines
from tests.running import Project

LARGE = {
    "model": "miniature:LlamaForCausalLM",
    "engine": {"max_model_len": 32768, "max_num_seqs": 256, "max_num_batched_tokens": 2048},
    "axes": {"device": "cpu", "compilation_mode": "NONE", "workload": "traffic"},
}


def timed(name, matrix, python, root):
    """Runs the matrix with empty caches, prints what it took, and returns its seconds."""
    project = Project(root / name)
    argv = [sys.executable, "-m", "pytest", "-m", "matrix", project.matrix(**matrix), "--device=cpu"]
    seconds, peak, _ = measure([*argv, f"--matrix-python={python}", "--matrix-report=out"], project.env, project.root)
    case = store.load(project.root / "out").cases[0]
    phases = ", ".join(f"{phase} {each:.0f}" for phase, each in case.phases.items() if each >= 1)
    print(f"{name}: {seconds:.0f} s ({phases}), peak {peak:.1f} GiB, {case.status}, unverified {case.unverified}")
    print(f"  reached {case.evidence['reached']}", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", choices=["short", "large"])
    parser.add_argument("--python", help="the interpreter that has vLLM")
    args = parser.parse_args()
    python = args.python or engines.engine("current")
    with tempfile.TemporaryDirectory() as folder:
        if args.which == "large":
            timed("large", LARGE, python, Path(folder))
            return
        smoke = yaml.safe_load((loader.shipped() / "smoke.yaml").read_text())
        without = timed("text", smoke | {"workload": {"run": "text"}}, python, Path(folder))
        print(f"traffic adds {timed('default', smoke, python, Path(folder)) / without - 1:.0%}")


if __name__ == "__main__":
    main()
