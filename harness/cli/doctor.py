"""`vllm-matrix doctor`: whether this environment can run, found without building an engine."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from harness.devices.gate import SHM, shm_problem
from harness.devices.protocol import ACCELERATOR_MODEL
from harness.devices.registry import get
from harness.report.text import plain
from harness.results.redact import Redactor
from harness.run.attempt import PARALLEL_SHM_BYTES, SHM_BYTES
from harness.run.clock import Clock
from harness.run.doctor import LOAD_SECONDS, Doctor, Observation
from harness.run.launcher import JobFailed, Launcher, engine_python
from harness.run.machine import Machine
from harness.run.models import CONFIGS
from harness.run.plan import engine_environment


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--matrix-python", default=sys.executable, metavar="PATH", help="the interpreter that has vLLM and the plugins"
    )
    parser.add_argument("--matrix-model", metavar="NAME", help="look for this model, in place of the default ones")


def run(args: argparse.Namespace) -> int:
    first: dict[str, str] = {}
    problems = set()
    with contextlib.closing(Launcher(engine_python(args.matrix_python))) as launcher:
        machine = Machine(launcher)
        redactor = Redactor(machine.host.env)
        seen = set()
        for found in _observations(launcher, machine, args.matrix_model):
            if found in seen:
                continue
            seen.add(found)
            detail = found.detail
            if found.state == "problem":
                problems.add(detail)
                if first.setdefault(detail, found.subject) != found.subject:
                    detail = f"the same fault as {first[detail]}"
            line = f"{found.state:<8} {found.subject}{': ' if detail else ''}{detail}"
            print(plain(redactor.text(line)), flush=True)
    print(f"{len(problems) or 'No'} problem{'' if len(problems) == 1 else 's'} found.")
    return 1 if problems else 0


def _observations(launcher: Launcher, machine: Machine, model: str | None) -> Iterator[Observation]:
    packages, env = machine.packages(), engine_environment(machine.host.env, {})
    yield Observation("ok", f"Python {packages.python}", launcher.python)
    for name, version in machine.describe(None).packages.items():
        yield Observation("ok", f"{name} {version}")
    absent = [name for name in ("vllm", "torch") if name not in packages.versions]
    for name in absent:
        yield Observation("problem", name, f"{name} is not installed; name its interpreter with --matrix-python")
    if not absent:
        yield from Doctor(launcher).examine(packages, env)
        for name in [model] if model else [get("cpu").defaults.model, ACCELERATOR_MODEL]:
            yield _model(launcher, name, env)
    if problem := shm_problem(SHM_BYTES):
        yield Observation("problem", str(SHM), problem)
    elif problem := shm_problem(PARALLEL_SHM_BYTES):
        yield Observation("note", str(SHM), f"too small for parallel cases: {problem}")
    else:
        yield Observation("ok", str(SHM), "has room for parallel cases")


def _model(launcher: Launcher, name: str, env: dict[str, str]) -> Observation:
    """Nothing is downloaded: the hub is offline in `env`."""
    subject, folder = f"model {name}", Path(name).expanduser()
    if folder.exists() or name.startswith(("/", ".", "~")):
        if any((folder / config).exists() for config in CONFIGS):
            return Observation("ok", subject, "a local folder")
        return Observation("problem", subject, f"{name} is no model: it has no config.json")
    clock = Clock()
    clock.enter("fetch", LOAD_SECONDS)
    request = {"job": "fetch", "model": name, "revision": None, "weights": True}
    try:
        return Observation("ok", subject, launcher.ask(request, env | {"VLLM_USE_MODELSCOPE": "0"}, clock)["path"])
    except JobFailed:
        return Observation("note", subject, "not in the Hugging Face cache; a run that needs it downloads it")
