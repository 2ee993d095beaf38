"""`vllm-matrix list` and pytest's collection with a rule for each case, beside the same cases with no rules."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.matrix import loader
from harness.matrix.yaml_file import amend
from tests.running import Project

MOST = 3
"""How many times as long `list` may take with 8,000 rules as with none."""


def shapes(count):
    grid = {"seed": count // 400, "max_num_seqs": 20, "max_loras": 20}
    return {
        "one axis": {"seed": list(range(count))},
        "three axes": {axis: list(range(1, size + 1)) for axis, size in grid.items()},
    }


def used():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds(*argv, folder):
    """Of the processor, and the least of three: a busy machine only ever adds."""
    times = []
    for _ in range(3):
        start = used()
        subprocess.run(argv, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        times.append(used() - start)
    return min(times)


def with_a_rule_each(path):
    """As `accept` writes them. No two failures are alike, so none are joined."""
    rules = [
        {"when": case.axes, "status": "crashed", "error": {"type": "OSError", "match": f"code {n}"}, "reason": "known"}
        for n, case in enumerate(loader.load(path).cases)
    ]
    path.write_text(amend.with_rules(path.read_text(), rules))


def main():
    command = Path(sys.executable).with_name("vllm-matrix")
    collect = sys.executable, "-m", "pytest", "-m", "matrix", "--collect-only", "-qq", "-p", "no:playwright"
    worst = 0
    with tempfile.TemporaryDirectory() as root:
        project = Project(Path(root))
        for count in (2000, 8000):
            for shape, axes in shapes(count).items():
                path = project.matrix(axes={"device": "cpu", **axes})
                bare = seconds(command, "list", folder=root), seconds(*collect, folder=root)
                with_a_rule_each(path)
                ruled = seconds(command, "list", folder=root), seconds(*collect, folder=root)
                for name, none, each in zip(("list", "collecting"), bare, ruled, strict=True):
                    print(f"{name}, {count:,} cases on {shape}: {none:.2f} s, and {each:.2f} s with a rule for each")
                worst = max(worst, ruled[0] / bare[0])
    print(f"With rules, `list` takes at most {worst:.1f} times as long.")
    return int(worst > MOST)


if __name__ == "__main__":
    sys.exit(main())
