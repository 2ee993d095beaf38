"""`vllm-matrix doctor`: checks that vLLM, its plugins and the models can load, without building an engine.

Each check gives a `Remark`, which is one line of output. Its state is `ok`, `note` or `problem`, and only a problem
makes the exit code 1. `Launcher` starts processes in the Python interpreter that has vLLM.
"""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from harness.child.protocol.fetch import FetchJob, ModelFolder
from harness.cli.common import PYTHON_HELP
from harness.devices.gate import SHM, shm_problem
from harness.devices.protocol import ACCELERATOR_MODEL
from harness.devices.registry import get
from harness.report.terminal import printable
from harness.run.diagnosis.doctor import LOAD_SECONDS, Doctor, Remark
from harness.run.planning.machine import Machine
from harness.run.planning.models import CONFIGS
from harness.run.planning.plan import engine_environment
from harness.run.process.clock import Clock
from harness.run.process.launcher import JobFailed, Launcher, engine_python
from harness.run.reserving.reservation import PARALLEL_SHM_BYTES, SHM_BYTES


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--matrix-python", metavar="PATH", help=PYTHON_HELP)
    parser.add_argument("--matrix-model", metavar="NAME", help="look for this model, in place of the default ones")


def run(args: argparse.Namespace) -> int:
    first_subject: dict[str, str] = {}  # For each problem's text, the first thing that had that problem.
    problems = set()
    with contextlib.closing(Launcher(engine_python(args.matrix_python))) as launcher:
        machine = Machine(launcher)
        seen = set()
        for remark in _remarks(launcher, machine, args.matrix_model):
            if remark in seen:
                continue
            seen.add(remark)
            detail = remark.detail
            if remark.state == "problem":
                problems.add(detail)
                if first_subject.setdefault(detail, remark.subject) != remark.subject:
                    detail = f"the same fault as {first_subject[detail]}"
            line = f"{remark.state:<8} {remark.subject}{': ' if detail else ''}{detail}"
            print(printable(line), flush=True)
    print(f"{len(problems) or 'No'} problem{'' if len(problems) == 1 else 's'} found.")
    return 1 if problems else 0


def _remarks(launcher: Launcher, machine: Machine, model: str | None) -> Iterator[Remark]:
    packages, env = machine.packages(), engine_environment(machine.host.env, {})
    yield Remark("ok", f"Python {packages.python}", launcher.python)
    for name, version in machine.describe(runner=None).packages.items():
        yield Remark("ok", f"{name} {version}")
    absent = [name for name in ("vllm", "torch") if name not in packages.versions]
    for name in absent:
        yield Remark("problem", name, f"{name} is not installed; name its interpreter with --matrix-python")
    if not absent:
        yield from Doctor(launcher).examine(packages, env)
        for name in [model] if model else [get("cpu").defaults.model, ACCELERATOR_MODEL]:  # The default models.
            yield _model(launcher, name, env)
    # `SHM` is /dev/shm. A test with several vLLM workers (a parallel case) needs more room there than others do.
    if problem := shm_problem(SHM_BYTES):
        yield Remark("problem", str(SHM), problem)
    elif problem := shm_problem(PARALLEL_SHM_BYTES):
        yield Remark("note", str(SHM), f"too small for parallel cases: {problem}")
    else:
        yield Remark("ok", str(SHM), "has room for parallel cases")


def _model(launcher: Launcher, name: str, env: dict[str, str]) -> Remark:
    """Check that a model is on this machine. Nothing is downloaded, because `env` has `HF_HUB_OFFLINE` set."""
    subject, folder = f"model {name}", Path(name).expanduser()
    if folder.exists() or name.startswith(("/", ".", "~")):
        if any((folder / config).exists() for config in CONFIGS):
            return Remark("ok", subject, "a local folder")
        return Remark("problem", subject, f"{name} is not a model folder: it has no config.json")
    clock = Clock()
    clock.enter("fetch", LOAD_SECONDS)  # This sets the time limit of the job below.
    job = FetchJob(name, revision=None, weights=True)
    try:
        return Remark("ok", subject, launcher.ask(job, ModelFolder, env | {"VLLM_USE_MODELSCOPE": "0"}, clock).path)
    except JobFailed:
        return Remark("note", subject, "not in the Hugging Face cache; a run that needs it downloads it")
