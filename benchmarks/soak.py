"""Kills a run at seeded random moments and resumes it. No case may be lost, and no process or folder left.

python -m benchmarks.soak --kills 980                                      # on the tests' stand-in engine
python -m benchmarks.soak --kills 20 --pace 0.25 --python ENGINE --model M  # on real vLLM, with planted faults
"""

import argparse
import contextlib
import gc
import math
import os
import random
import signal
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import psutil
import pytest

from harness.child import supervisor
from harness.results import store
from harness.results.reading import has_verdict, was_cut_off
from harness.run.planning.machine import Machine
from tests.running import TESTS, Project

PATIENCE = 30
# The target, the signal, the number of xdist workers, and how often. A worker is a new interpreter, and so is dear.
KILLS = {
    ("pytest", signal.SIGKILL, 0): 45,
    ("pytest", signal.SIGTERM, 0): 20,
    ("pytest", signal.SIGINT, 0): 20,
    ("everything", signal.SIGKILL, 0): 11,
    ("pytest", signal.SIGKILL, 1): 1,
    ("pytest", signal.SIGINT, 1): 1,
    ("worker", signal.SIGKILL, 1): 2,
}


def write_matrix(project, args):
    devices = project.acme(0, 0)
    if not args.python:
        fails = [None, "rejected", "wrong_output", "rejected", "crashed"]
        project.stand_in({str(n): {"fail": fail} for n, fail in enumerate(fails)}, "acme", devices=devices)
        return
    project.options = [f"--matrix-python={args.python}"]
    faults = {fault: {"engine": {"additional_config": {"fault": fault}}} for fault in ("refusal", "stubborn", "nan")}
    project.matrix(
        model=args.model,
        env={"PYTHONPATH": str(TESTS / "planted"), "TORCHDYNAMO_DISABLE": "1", "OMP_NUM_THREADS": "1"},
        devices=devices,
        axes={"device": "acme", "compilation_mode": "NONE", "v": faults},
    )


def list_packages_once():
    """Listing them takes a third of a run on the stand-in, and every fork would find the same."""
    listed, packages = {}, Machine.packages

    def remembered(machine, env=None):
        path = (env or {}).get("PYTHONPATH")
        return listed[path] if path in listed else listed.setdefault(path, packages(machine, env))

    Machine.packages = remembered


def run(project, report, workers=0):
    """Run or resume the matrix in this process."""
    words = ["-p", "vllm-matrix", "-p", "xdist.plugin", "-p", "no:cacheprovider", "--basetemp=basetemp"]
    words += ["-m", "matrix", "matrices", "--matrix-resume", f"--matrix-report={report}", *project.options]
    words += [f"-n{workers}", "--max-worker-restart=0"]
    with Path("output.txt").open("w") as output, contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        pytest.main(words)


def start(project, report, workers):
    """The same in a fork, which finds everything imported and compiled. Returns its process id."""
    # An early signal must not send the fork back into our own loop.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    if not (pid := os.fork()):
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
            run(project, report, workers)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    return pid


def kill(pid, target, number):
    """Returns whether the target was still there."""
    if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        return False
    victims = [pid]
    if target == "worker":
        victims = [child.pid for child in psutil.Process(pid).children()][:1]
    elif target == "everything":  # As when a container is stopped.
        victims = supervisor.descendants(os.getpid())
    for victim in victims:
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim, number)
    return bool(victims)


def wait_until_gone():
    """Every orphan is handed to this process, so having no child means that nothing is left. Returns the seconds."""
    began = time.monotonic()
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                left = time.monotonic() - began > PATIENCE and psutil.Process().children(recursive=True)
                assert not left, f"left: {[process.cmdline() for process in left]}"
                time.sleep(0.01)
    return time.monotonic() - began


def cases_in(folder):
    return store.load(folder).cases if (folder / store.RESULTS).exists() else []


def finished(folder):
    cases = cases_in(folder)
    for case in cases:
        assert not case.log or (folder / case.log).exists(), f"{case.id} has lost its log"
    return {case.id: (case.status, case.started) for case in cases if has_verdict(case)}


def statuses(cases):
    return {case: status for case, (status, _) in cases.items()}


def soak(project, args):
    generator, temporary = random.Random(args.seed), Path(project.env["TMPDIR"])
    run(project, "calm")
    calm = store.load(project.root / "calm")
    expected = statuses(finished(project.root / "calm"))
    assert len(expected) == len(calm.cases)
    gc.freeze()  # Or each fork's collections copy every page.
    mean_wait = calm.cases[0].duration / math.log(1 + 1 / args.pace)

    kills, in_a_case, slowest, night, seen, excused = Counter(), 0, 0, 0, {}, set()
    while kills.total() < args.kills:
        ((target, number, workers),) = generator.choices(list(KILLS), list(KILLS.values()))
        began, pid = time.time(), start(project, f"night{night}", workers)
        time.sleep(generator.expovariate(1 / mean_wait) + generator.uniform(0, 5) * workers)
        killed = kill(pid, target, number)
        kills.update([f"{target} {number.name}{' under xdist' * workers}"] * killed)
        if target == "worker" and not killed:  # None has started yet, so the run goes on to its end.
            os.waitpid(pid, 0)
        slowest = max(slowest, wait_until_gone())
        # With nobody left to remove a folder, the next run does.
        excused |= set(temporary.iterdir()) if target == "everything" else set()
        assert set(temporary.iterdir()) <= excused, f"left: {set(temporary.iterdir()) - excused}"
        now = finished(project.root / f"night{night}")
        cut_off = filter(was_cut_off, cases_in(project.root / f"night{night}"))
        in_a_case += killed and any(case.started.timestamp() > began for case in cut_off)
        assert seen.items() <= now.items(), f"lost or run again: {seen.items() - now.items()}"
        mean_wait *= 1.05 ** (args.pace - (len(now) - len(seen)))  # The machine's load changes.
        seen = now
        if len(seen) == len(expected):
            assert statuses(seen) == expected
            night, seen = night + 1, {}
    run(project, f"night{night}")
    wait_until_gone()
    now = finished(project.root / f"night{night}")
    assert (statuses(now), seen.items() <= now.items()) == (expected, True)
    assert not any(temporary.iterdir()), f"left: {list(temporary.iterdir())}"
    print(f"{kills.total()} kills over {night + 1} runs of {len(expected)} cases: {dict(kills.most_common())}")
    print(f"{in_a_case} of them cut a case off, which is on record")
    print(f"statuses as undisturbed: {dict(Counter(expected.values()))}")
    print(f"no case lost and no folder left; all processes gone within {slowest:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pace", type=float, default=0.15, help="about so many cases finish between two kills")
    parser.add_argument("--python")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    supervisor.adopt_orphans()
    with tempfile.TemporaryDirectory() as root:
        project = Project(Path(root))
        (project.root / "tmp").mkdir()
        project.env["TMPDIR"] = str(project.root / "tmp")
        write_matrix(project, args)
        if not args.python:
            list_packages_once()
        os.chdir(root)
        os.environ.update(project.env, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        tempfile.tempdir = None  # It has been read from the old `TMPDIR`.
        try:
            soak(project, args)
        except AssertionError:
            print((project.root / "output.txt").read_text())
            raise


if __name__ == "__main__":
    main()
