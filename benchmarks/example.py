"""Renews reports/example and the README's screenshot from the runs that are stored in reports/example/runs.

Run from the repository's root: python -m benchmarks.example
With --record it first makes those runs again, on real vLLM. reports/example/README.md says what they are.
"""

import argparse
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from harness.results import store
from scripts import engines
from tests.running import TESTS, Project

EXAMPLE = TESTS.parent / "reports/example"
RUNS = EXAMPLE / "runs"
NIGHTS = 3
WIDTH = 1280
MODEL = "models/SmolLM2-two-layers"
ENGINES = {"cpu": "current", "simchip": "simchip-v1"}
"""Each device with its environment in scripts/engines.py. Both have the same release of vLLM."""
RUNNERS = {"cpu": "host", "simchip": "simulator"}
PLANTED = {"PYTHONPATH": str(TESTS / "planted_graphs"), "PLANTED_FAULT": "padding_leaks"}
"""The fault that simchip gets on the last night: the rows that pad a batch to a graph's size leak into a real one."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="replace the stored runs, which takes some minutes")
    if parser.parse_args().record:
        record()
    with tempfile.TemporaryDirectory() as temporary:
        write_report(Path(temporary))
        shutil.rmtree(EXAMPLE / "run-logs", ignore_errors=True)
        shutil.copytree(temporary, EXAMPLE, dirs_exist_ok=True)
    screenshot()


def write_report(folder):
    command = Path(sys.executable).with_name("vllm-matrix")
    subprocess.run([command, "report", RUNS, f"--out={folder}"], check=True)


def record():
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        projects = {device: project_for(device, root / device) for device in ENGINES}
        for night in range(1, NIGHTS + 1):
            is_last = night == NIGHTS
            if is_last:
                projects["simchip"].env |= PLANTED
            running = {device: project.start() for device, project in projects.items()}
            runs = {device: projects[device].finish(process) for device, process in running.items()}
            for device, run in runs.items():
                assert run.code == int(is_last and device == "simchip"), f"night {night} on {device}: exit {run.code}"
                publish(run.folder, root / f"runs/night-{night}" / RUNNERS[device], device, with_logs=is_last)
                shutil.rmtree(run.folder)
        shutil.rmtree(RUNS, ignore_errors=True)
        shutil.copytree(root / "runs", RUNS)


def project_for(device, root):
    project = Project(root)
    shutil.copyfile(EXAMPLE / "features.yaml", root / "matrices/features.yaml")
    shutil.copytree(small_model(), root / MODEL)
    project.options = ["-m", "matrix", "matrices", f"--device={device}", f"--matrix-runner={RUNNERS[device]}"]
    project.options += [f"--matrix-model={MODEL}", "--matrix-require"]
    # The matrix names simchip, so on both runners pytest needs the environment in which that device is installed.
    project.python = engines.engine(ENGINES["simchip"])
    project.options.append(f"--matrix-python={engines.engine(ENGINES[device])}")
    # The two runners share this machine, with a core each.
    project.env |= {"OMP_NUM_THREADS": "1", "TORCHDYNAMO_DISABLE": "1", "SIMCHIP_STATE": str(root / "state")}
    return project


def small_model():
    """The tests' own model, which is the first two layers and the first tokens of SmolLM2-135M-Instruct."""
    script = TESTS / "engine/make_models.py"

    def make(folder):
        subprocess.run([engines.engine("current"), script, folder], check=True)

    return engines.once(engines.CACHE / "test-models", script.read_text(), make) / "small"


def publish(source, target, device, with_logs):
    """Copy a run, and replace this machine's paths and host name in it. Nothing else is changed."""
    places = {source.parent: "/project", TESTS.parent: "/vllm-matrix", Path(sys.base_prefix) / "lib": "/python/lib"}
    for name in ENGINES.values():
        folder = engines.CACHE / "engines" / name
        places |= dict.fromkeys([folder, folder.resolve()], f"/engines/{name}")
    places |= {engines.CACHE.parent: "~/.cache", Path.home(): "~"}
    # The results also hold the user's variables that steer vLLM or a device, and some of those are paths.
    variables = [value for one in store.load(source).environments for value in one.variables.values()]
    places = {
        Path(value): f"/elsewhere/{Path(value).name}" for value in variables if Path(value).is_absolute()
    } | places
    host = re.compile(rf"\b{re.escape(socket.gethostname())}\b")
    # The scripts that reproduce failures are left out, because they need a model that exists only during the runs.
    logs = (source / "logs").rglob("*.log") if with_logs else []
    for file in (source / "results.json", *logs):
        text = file.read_text()
        for path in sorted(places, key=lambda path: -len(path.parts)):
            text = text.replace(str(path), places[path])
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(host.sub(RUNNERS[device], text))


def screenshot():
    """From the top of the page to the end of the tables of features."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 900})
        page.goto((EXAMPLE / "index.html").as_uri())
        last = page.locator("[data-topic=features]").bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"]}
        page.screenshot(path=EXAMPLE / "screenshot.png", clip=clip, full_page=True)


if __name__ == "__main__":
    main()
