"""A command whose reader has gone, as under `| head -1`, prints no traceback and keeps its exit code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.report.builders import case, run, saved


@pytest.mark.parametrize(
    ("arguments", "code"),
    [("report good --check", 0), ("diff good bad", 1), ("schema results", 0), ("run matrices", 0)],
)
def test_a_closed_pipe_changes_nothing_but_the_output(project, arguments, code):
    saved(run(case()), project.root / "good")
    saved(run(case("crashed")), project.root / "bad")
    project.stand_in({"a": {}}, stage="config")
    reader, writer = os.pipe()
    os.close(reader)
    argv = [Path(sys.executable).with_name("vllm-matrix"), *arguments.split()]
    done = subprocess.run(argv, cwd=project.root, env=project.env, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (code, "")
