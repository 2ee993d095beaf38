"""Kills pytest or one of its workers at seeded random moments, resumes, and checks that nothing is lost or left.

python -m benchmarks.soak                           # on the tests' stand-in engine
python -m benchmarks.soak --python ENGINE --model M  # on real vLLM, with planted faults
"""

import argparse
import contextlib
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from harness.results import store
from harness.results.reading import has_verdict
from tests.running import TESTS, Project

MARK = "SOAK_RUN"
PATIENCE = 15


def write_matrix(project, args):
    devices = project.acme(0, 0)
    if not args.python:
        fails = [None, "wrong_output", None, "crashed", None, "rejected"] * 2
        project.stand_in(
            {str(n): {"fail": fail, "sleep": 0.3} for n, fail in enumerate(fails)}, "acme", devices=devices
        )
        return
    project.options = [f"--matrix-python={args.python}"]
    faults = ["healthy", "nan", "refusal", "stubborn"]
    project.matrix(
        model=args.model,
        env={"PYTHONPATH": str(TESTS / "planted"), "TORCHDYNAMO_DISABLE": "1", "OMP_NUM_THREADS": "1"},
        devices=devices,
        axes={
            "device": "acme",
            "compilation_mode": "NONE",
            "v": {fault: {"engine": {"additional_config": {"fault": fault}}} for fault in faults},
        },
    )


def survivors(mark):
    """The processes that carry our mark in their environment. They are only counted."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                found.append(process.pid)
    return found


def finished(folder):
    cases = store.load(folder).cases if (folder / store.RESULTS).exists() else []
    return {case.id: (case.status, case.started) for case in cases if has_verdict(case)}


def disturb(project, report, generator, args, longest):
    """Start or resume a run and kill part of it. Returns what was killed, or None if the run ended first."""
    target, number = generator.choice(
        [("pytest", signal.SIGINT), ("pytest", signal.SIGTERM), ("pytest", signal.SIGKILL), ("worker", signal.SIGKILL)]
    )
    workers = args.workers if target == "worker" or generator.random() < 0.5 else 0
    process = project.start("-m", "matrix", "--matrix-resume", "-n", workers, "--max-worker-restart=0", report=report)
    time.sleep(generator.uniform(0.05, 1) * longest)
    killed = None
    with contextlib.suppress(psutil.Error, IndexError):
        if process.poll() is None:
            pytest = psutil.Process(process.pid)
            (pytest if target == "pytest" else pytest.children()[0]).send_signal(number)
            killed = f"{target} {number.name}"
    start = time.monotonic()
    process.communicate()
    start = start if target == "pytest" else time.monotonic()  # Without one worker, the run goes on to its end.
    while survivors(project.env[MARK]):
        assert time.monotonic() - start < PATIENCE, f"{killed} left {survivors(project.env[MARK])}"
        time.sleep(0.05)
    return killed, time.monotonic() - start if killed else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--python")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    generator = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as root:
        project = Project(Path(root))
        project.env[MARK] = root
        write_matrix(project, args)
        start = time.monotonic()
        project.start("-m", "matrix", report="calm").communicate()
        longest = (time.monotonic() - start) * 0.6
        expected = {case: status for case, (status, _) in finished(project.root / "calm").items()}
        assert len(expected) == len(store.load(project.root / "calm").cases)

        kills, slowest, night, seen = Counter(), 0, 0, {}
        while True:
            folder, enough = project.root / f"night{night}", kills.total() >= args.kills
            if enough:
                project.start("-m", "matrix", "--matrix-resume", report=folder.name).communicate()
            else:
                killed, seconds = disturb(project, folder.name, generator, args, longest)
                kills.update([killed] if killed else [])
                slowest = max(slowest, seconds)
            now = finished(folder)
            assert seen.items() <= now.items(), f"lost or run again: {seen.items() - now.items()}"
            seen = now
            if enough or len(seen) == len(expected):
                assert {case: status for case, (status, _) in seen.items()} == expected
                night, seen = night + 1, {}
            if enough:
                break
    print(f"{kills.total()} kills ({dict(kills)}) over {night} runs of {len(expected)} cases")
    print(f"statuses as undisturbed: {dict(Counter(expected.values()))}; all processes gone within {slowest:.1f} s")


if __name__ == "__main__":
    main()
