"""Runs pytest on a matrix as a user would: in a process and a folder of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from harness.results import store

TESTS = Path(__file__).parent
STAND_IN = TESTS / "stand_in_engine"
STAND_IN_SETTINGS = {
    "model": str(STAND_IN / "model"),
    "env": {"PYTHONPATH": str(STAND_IN)},
    "judge": {"reference": "eager"},
}
# Without bytecode, each of a run's processes compiles the harness anew, and the tests take twice as long.
NOT_INHERITED = ("PYTEST_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
UNUSED_PLUGINS = ("-p", "no:playwright", "-p", "no:hypothesispytest")
# A shell starts a background job with SIGINT ignored. The runs that we interrupt must not inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Run:
    code: int
    output: str
    folder: Path

    @property
    def results(self):
        return store.load(self.folder)

    def by(self, axis):
        """The cases by their label on one axis."""
        return {case.axes[axis]: case for case in self.results.cases}

    def statuses(self, axis):
        return {label: case.status for label, case in self.by(axis).items()}

    def interrupt(self, label):
        """Change the stored results to what they would be had the run been killed before this case of the axis `v`."""
        results = self.results
        for case in results.cases:
            if case.axes["v"] == label:
                case.status, case.outcome = "not_run", None
        results.finished = None
        store.save(results, self.folder)

    def log(self, case):
        return (self.folder / case.log).read_text()


class Project:
    def __init__(self, root):
        self.root = root
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
        self.env |= {"VLLM_MATRIX_CACHE": str(root / "cache"), "VLLM_MATRIX_LOCK_DIR": str(root / "locks")}
        self.python = sys.executable
        self.options = []
        (root / "matrices").mkdir(parents=True, exist_ok=True)

    def matrix(self, name="m", **content):
        path = self.root / "matrices" / f"{name}.yaml"
        path.write_text(yaml.safe_dump(content, sort_keys=False, width=10**6))
        return path

    def stand_in(self, variants, device="cpu", name="m", **content):
        """A matrix on the stand-in engine, whose axis `v` has each variant's `additional_config`."""
        axis = {
            label: {"engine": {"additional_config": {"tag": label, **options}}} for label, options in variants.items()
        }
        return self.matrix(name, **STAND_IN_SETTINGS | content, axes={"device": device, "v": axis})

    def acme(self, *used, name="acme", platform="cpu"):
        """The `devices:` block of a simulated accelerator. Its units have 8 GiB, of which `used` GiB are in use."""
        self.set_memory(*used, name=name)
        query = ["cat", str(self.root / f"{name}.json")]
        return {name: {"platform": platform, "visible_env": "ACME_VISIBLE_DEVICES", "query": query}}

    def set_memory(self, *used, name="acme"):
        units = [
            {"id": n, "name": "A1", "total_bytes": 8 * 2**30, "used_bytes": gib * 2**30} for n, gib in enumerate(used)
        ]
        store.replace_file(self.root / f"{name}.json", json.dumps(units))

    def start(self, *arguments, report="out", **options):
        argv = [self.python, "-m", "pytest", *UNUSED_PLUGINS, *self.options, *map(str, arguments)]
        argv += [f"--matrix-report={report}"] if report else []
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(argv, cwd=self.root, env=self.env, **streams, **options)

    def finish(self, process, report="out"):
        try:
            output = process.communicate(timeout=4 * 3600)[0]
        finally:
            process.kill()
        print(output)
        return Run(process.returncode, output, self.root / (report or "reports/latest"))

    def pytest(self, *arguments, report="out", **options):
        return self.finish(self.start(*arguments, report=report, **options), report)

    def command(self, *arguments, **env):
        """`vllm-matrix`, with these variables besides."""
        return self.execute(Path(self.python).with_name("vllm-matrix"), *arguments, **env)

    def execute(self, *argv, **env):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(list(map(str, argv)), cwd=self.root, env=self.env | env, **streams)
        print(done.stdout[-12000:])
        return done

    def run(self, *arguments, **options):
        return self.pytest("-m", "matrix", *arguments, **options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def trace(path):
    """The builds that the stand-in engine has noted: a line as each starts, and one as it ends."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def builds(path):
    return [line for line in trace(path) if "end" not in line]
