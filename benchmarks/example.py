"""Renews reports/example and the README's screenshot, from two real runs through the nightly's own commands.

The second night has a fault planted in vLLM, so that the page has a regression to show.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.running import TESTS, Project

EXAMPLE = TESTS.parent / "reports/example"
MATRIX = """\
description: Backends, graph modes and data types

axes:
  device: [cpu, cuda]
  dtype: [bfloat16, float16]
  backend: [auto, FLASH_ATTN]
  cudagraph_mode: [NONE, FULL]
  compilation_mode: NONE
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="an interpreter that has vLLM for the CPU")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        project = Project(Path(temporary))
        (project.root / "matrices/example.yaml").write_text(MATRIX)
        project.env |= {"PYTHONPATH": str(TESTS / "planted"), "TORCHDYNAMO_DISABLE": "1"}

        def command(*words, code=0):
            argv = [Path(sys.executable).with_name("vllm-matrix"), *words]
            assert subprocess.run(argv, cwd=project.root, env=project.env).returncode == code, words

        run = ["run", "matrices", f"--matrix-python={args.python}", "--matrix-runner=cpu-runner", "--matrix-require"]
        for night, code in (("first", 0), ("second", 1)):
            command(*run, f"--matrix-report={night}", code=code)
            copy_without_paths(project.root, night, args.python)
            command("report", f"public/{night}", "--archive=nights", "--out=site")
            project.env["PLANTED_FAULT"] = "padded_batch_in_float16"
        command("diff", "site/baseline.json", "site", code=1)
        shutil.rmtree(EXAMPLE, ignore_errors=True)
        shutil.copytree(project.root / "site", EXAMPLE)
        command("accept", "second", "--reason=planted", "--yes")
        command(*run, "--matrix-report=second", "--matrix-baseline=first")
    screenshot()


def copy_without_paths(root, night, python):
    """This machine's paths must go before the page is made, since the page compresses its evidence."""
    paths = {Path(python).parents[1]: "/engine", root: "/project", TESTS.parent: "/vllm-matrix", Path.home(): "~"}
    copy = shutil.copytree(root / night, root / "public" / night)
    for file in (copy / "results.json", *copy.rglob("*.log")):
        text = file.read_text()
        for path, shown in paths.items():
            text = text.replace(str(path), shown)
        file.write_text(text)


def screenshot():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 1400})
        page.goto((EXAMPLE / "index.html").as_uri())
        page.screenshot(path=EXAMPLE / "screenshot.png")


if __name__ == "__main__":
    main()
