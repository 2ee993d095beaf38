"""The workflows pass actionlint, and the nightly's own scripts work."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.report.builders import case, hours_ago, run, saved

ROOT = Path(__file__).parents[2]
WORKFLOWS = ROOT / ".github" / "workflows"
JOBS = yaml.safe_load((WORKFLOWS / "matrix.yml").read_text())["jobs"]


@pytest.mark.actionlint
def test_actionlint_passes_on_the_workflows_and_the_documented_call(program, tmp_path):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/how-to/ci.md").read_text(), re.S)[1]
    shutil.copytree(WORKFLOWS, tmp_path / ".github" / "workflows")
    (tmp_path / ".git").mkdir()
    # Called by path, its inputs are checked too.
    local = re.sub(r"uses: .*", "uses: ./.github/workflows/matrix.yml", example)
    (tmp_path / ".github" / "workflows" / "vendor.yml").write_text(local)
    arguments = [program("actionlint"), f"-shellcheck={program('shellcheck')}"]
    linted = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")


@pytest.fixture
def step(tmp_path):
    def call(job, name, **variables):
        (script,) = (step["run"] for step in JOBS[job]["steps"] if step.get("name") == name)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")} | variables
        return subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)

    return call


def test_the_second_night_fails_on_a_regression_and_a_missing_runner(step, tmp_path):
    downloads = tmp_path / "vllm-matrix-results"
    for runner in ("h100", "a100"):
        saved(run(case(), runner=runner, gpu=runner, night=hours_ago(24)), downloads / f"artifact-{runner}" / runner)
    assert step("report", "Merge the runners' results", LABELS="h100,a100").returncode == 0
    assert not (tmp_path / "vllm-matrix-report" / "baseline.json").exists()

    shutil.rmtree(downloads)
    saved(run(case("crashed"), runner="h100", gpu="h100", night=hours_ago(1)), downloads / "h100")
    assert step("report", "Merge the runners' results", LABELS="h100,a100").returncode == 0
    assert "## ✗ 2 regressions, 1 runner missing" in (tmp_path / "summary").read_text()
    compared = step("report", "Compare with last night")
    assert compared.returncode == 1
    assert "on h100: supported -> crashed" in compared.stdout
    assert "on a100: supported -> missing" in compared.stdout


@pytest.mark.parametrize(
    ("secret", "own", "passed"),
    [("given", "own", "given"), ("", "own", "own"), (" \n", "own", "own"), ("", None, "unset")],
)
def test_a_blank_secret_is_not_passed_on(step, tmp_path, monkeypatch, secret, own, passed):
    harness = tmp_path / "harness" / "bin" / "vllm-matrix"
    harness.parent.mkdir(parents=True)
    harness.write_text('#!/bin/sh\nprintf %s "${HF_TOKEN-unset}"\n')
    harness.chmod(0o755)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    if own:
        monkeypatch.setenv("HF_TOKEN", own)
    (declared,) = (each["env"] for each in JOBS["run"]["steps"] if each.get("name") == "Run the matrices")
    variables = {name: secret if "secrets.HF_TOKEN" in value else "" for name, value in declared.items()}
    assert step("run", "Run the matrices", RUNNER_TEMP=str(tmp_path), **variables).stdout == passed


def uses(job, action):
    return [step for step in job["steps"] if step.get("uses", "").startswith(action)]


def test_one_kind_of_machine_uses_the_cache_and_hands_the_nights_to_the_runners():
    assert {job["runs-on"] for job in JOBS.values() if uses(job, "actions/cache")} == {"ubuntu-24.04"}
    (sent,) = uses(JOBS[JOBS["run"]["needs"]], "actions/upload-artifact")
    (received,) = uses(JOBS["run"], "actions/download-artifact")
    assert (sent["with"]["name"], sent["with"]["path"]) == (received["with"]["pattern"], received["with"]["path"])
    # The folder's name starts with a dot.
    assert sent["with"]["include-hidden-files"]


FIRST_ON_NODE_24 = {
    "actions/cache": 5,
    "actions/checkout": 5,
    "actions/deploy-pages": 5,
    "actions/download-artifact": 7,
    "actions/setup-python": 6,
    "actions/upload-artifact": 6,
    "actions/upload-pages-artifact": 5,
    "mamba-org/setup-micromamba": 3,
}


def test_no_action_runs_on_node_20():
    text = "".join(path.read_text() for path in WORKFLOWS.iterdir())
    used = re.findall(r"uses: ([\w-]+/[\w-]+)\S*@v(\d+)", text)
    assert {action for action, _ in used} == set(FIRST_ON_NODE_24)
    assert [(action, major) for action, major in used if int(major) < FIRST_ON_NODE_24[action]] == []


def test_the_newest_vllm_is_tried_on_a_schedule_with_matrices_that_exist():
    workflow = yaml.safe_load((WORKFLOWS / "newest-vllm.yml").read_text())
    install, test = (step["run"].split() for step in workflow["jobs"]["simchip"]["steps"] if "run" in step)
    assert workflow[True]["schedule"]  # YAML reads the key `on` as true.
    assert {"--upgrade", "vllm"} <= set(install)
    assert [(Path(word).stem, (ROOT / word).is_file()) for word in test if word.endswith(".yaml")] == [
        ("smoke", True),
        ("features", True),
    ]
    assert "--matrix-require" in test
