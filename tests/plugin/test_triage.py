"""`reproduce`, `shrink` and `recheck` on the stand-in engine. tests/engine has them on real vLLM."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.running import STAND_IN, STAND_IN_SETTINGS, Project

pytestmark = pytest.mark.more

SECRET = "s3cr3t-of-the-night"
HOSTILE = "\"\"\"'''\n```\nimport os; os.mkdir('escaped') # \x1b[2J"
FAULT = {"size": 3, "needs": {"seed": 7, "max_num_seqs": 12}}
FIXED = {"STAND_IN_BATCH_FAULT": "null"}


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("night"))
    project.env |= {"STAND_IN_BATCH_FAULT": json.dumps(FAULT), "PYTHONPATH": str(STAND_IN)}
    engine = {"max_num_seqs": 12, "swap_space": 2, "hf_token": SECRET, "additional_config": {"say": HOSTILE}}
    axes = {"device": "cpu", "seed": [0, 7], "dtype": ["float16", "float32"]}
    project.matrix(**STAND_IN_SETTINGS | {"env": {"SOME_TOKEN": SECRET}}, engine=engine, axes=axes)
    project.result = project.run()
    (project.root / "matrices/m.yaml").rename(project.root / "m.yaml")  # The results are all that it takes.
    return project


def script_of(night, results="out"):
    argv = [Path(sys.executable).with_name("vllm-matrix"), "reproduce", results, "float16-seed=7"]
    return subprocess.run(argv, cwd=night.root, env=night.env, capture_output=True, text=True, check=True).stdout


def test_a_script_follows_the_fault_finds_its_plugins_and_keeps_text_and_secrets_in_their_place(night):
    assert [bool(case.reproducer) for case in night.result.results.cases] == [False, False, True, True]
    script = script_of(night)
    (night.root / "script.py").write_text(script)
    assert SECRET not in script
    bare = ["env", "-u", "PYTHONPATH", sys.executable, "script.py"]
    assert [night.execute(*bare, **env).returncode for env in ({}, FIXED, {"STAND_IN_BATCH_FAULT": "?"})] == [1, 0, 125]
    assert not (night.root / "escaped").exists()
    assert f"PYTHONPATH={STAND_IN}" in night.result.results.cases[0].rerun


def test_results_without_their_scripts_run_the_case_again(night):
    shutil.copy(night.root / "out/results.json", night.root / "alone.json")
    assert "the stand-in cannot take" in script_of(night, "alone.json")


def test_shrink_keeps_what_matters_and_asks_the_other_cells_first(night):
    done = night.command("shrink", "out", "float16-seed=7", "--out=bug")
    assert done.returncode == 0
    assert "It fails only with `max_num_seqs=12` and `seed=7`, in a batch of 3: prompts of 1 token" in done.stdout
    assert "build 1: without dtype=float16" in done.stdout
    files = {path.name: path.read_text() for path in (night.root / "bug").iterdir()}
    assert sorted(files) == ["matrix.yaml", "report.md", "reproduce.py"]
    assert SECRET not in done.stdout + "".join(files.values())
    assert yaml.safe_load(files["matrix.yaml"])["engine"] == FAULT["needs"]
    assert files["reproduce.py"].strip() in files["report.md"]
    assert night.run("bug/matrix.yaml", report="again").results.cases[0].status == "crashed"


@pytest.mark.slow
def test_a_flaky_failure_is_repeated_and_counted(night):
    flaky = json.dumps(FAULT | {"file": str(night.root / "count"), "every": 3, "size": 11})
    done = night.command("shrink", "out", "float32-seed=7", "--out=flaky", STAND_IN_BATCH_FAULT=flaky)
    assert "It fails only with `max_num_seqs=12` and `seed=7`, in a batch of 11" in done.stdout
    assert "It failed on 2 of 6 fresh engines." in done.stdout


def test_an_interruption_and_the_budget_leave_the_best_so_far(night):
    argv = [Path(sys.executable).with_name("vllm-matrix"), "shrink", "out", "float16-seed=7", "--out=cut"]
    with subprocess.Popen(argv, cwd=night.root, env=night.env, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "build 2" in line)
        process.send_signal(signal.SIGINT)
        assert "The search was cut short" in process.stdout.read()
    assert process.returncode == 130
    assert "dtype" not in yaml.safe_load((night.root / "cut/matrix.yaml").read_text())["engine"]
    done = night.command("shrink", "out", "float16-seed=7", "--out=late", "--budget=0s")
    assert (done.returncode, "The time budget is spent." in done.stdout) == (0, True)
    assert "as the run had it" in (night.root / "late/report.md").read_text()


@pytest.mark.parametrize(
    ("case", "env", "code"),
    [
        ("float16-seed=7", {}, 1),
        ("float16-seed=7", FIXED, 0),
        ("float16-seed=7", {"STAND_IN_BATCH_FAULT": "?"}, 125),
        ("no such case", {}, 125),
    ],
)
def test_recheck_exits_as_git_bisect_wants(night, case, env, code):
    assert night.command("recheck", "out", case, **env).returncode == code


def test_recheck_finds_the_first_bad_interpreter_and_what_differs(night):
    pythons = []
    for number in range(4):
        info = night.root / f"site{number}/acme-{number}.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: acme\nVersion: {number}\n")
        pythons.append(night.root / f"python{number}")
        fixed = "unset STAND_IN_BATCH_FAULT" * (number < 2)
        pythons[-1].write_text(f'#!/bin/sh\n{fixed}\nPYTHONPATH={STAND_IN}:{info.parent} exec {sys.executable} "$@"\n')
        pythons[-1].chmod(0o755)
    done = night.command("recheck", "out", "float16-seed=7", *(f"--matrix-python={each}" for each in pythons))
    assert done.returncode == 1
    assert f"The first bad one is {pythons[2]}." in done.stdout
    assert done.stdout.endswith("These differ:\n  acme: 1 -> 2\n")
    assert done.stdout.count("the case ") == 2
