"""docs/tutorial.md, as it stands, in one shell. Only the environment is ready-made, and the model is smaller.

A `sh` block has a command on each line, which must succeed unless a comment gives its exit code. A `yaml` block is the
file that its first line names. A `text` block is part of what the last command printed, with `...` for any text.
"""

import os
import re
import shlex
from dataclasses import dataclass

import pytest

from harness.results import store
from scripts import engines
from tests.engine.test_graphs import V2, on_simchip
from tests.running import TESTS

PAGE = (TESTS.parent / "docs/tutorial.md").read_text()
(_, INSTALL), *BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
ENDED = "the command ended with"


@dataclass
class Step:
    command: str
    code: int = 0
    shown: str = ""


def steps():
    found = []
    for language, text in BLOCKS:
        if language == "sh":
            commands = (line.partition("# exits ") for line in text.splitlines())
            found += [Step(command, int(code or 0)) for command, _, code in commands]
        elif language == "yaml":
            path = text.splitlines()[0].removeprefix("# ")
            found.append(Step(f"printf %s {shlex.quote(text)} > {path}"))
        else:
            assert language == "text"
            found[-1].shown = text
    return found


def shows(output, excerpt):
    """A narrow terminal breaks lines, so white space does not count."""
    parts = "".join(excerpt.split()).split("...")
    return re.search(".*".join(map(re.escape, parts)), "".join(output.split())) is not None


def test_it_installs_what_the_ready_made_environment_has():
    vllm, ours = (line.split()[2:] for line in INSTALL.splitlines() if line.startswith("pip install "))
    assert vllm == engines.ENGINES[engines.WITH_SIMCHIP[V2]]["install"]
    assert ours == ["./vllm-matrix", "./vllm-matrix/examples/simchip"]


@pytest.mark.engine
@pytest.mark.slow
def test_from_nothing_to_a_nightly_page(tmp_path, small):
    project = on_simchip(V2, tmp_path)
    (tmp_path / "matrices").rmdir()
    project.env["PATH"] = f"{project.python.parent}{os.pathsep}{project.env['PATH']}"
    project.env["PYTEST_ADDOPTS"] = f"--matrix-model={small}"
    script = "".join(f'{step.command}\necho "{ENDED} $?"\n' for step in steps())
    *parts, _ = re.split(rf"{ENDED} (\d+)\n", project.execute("sh", "-c", script).stdout)
    for step, output, code in zip(steps(), parts[::2], parts[1::2], strict=True):
        assert int(code) == step.code, f"{step.command}\n{output}"
        assert shows(output, step.shown), f"{step.command}\n{output}"

    public = tmp_path / "my-chip/public"
    first, second = store.load(public / "baseline.json"), store.load(public)
    assert [(case.outcome, case.simulated) for case in first.cases] == [("passed", True)] * 8
    assert [case.status for case in second.cases] == ["skipped"] * 8
    page = (public / "index.html").read_text()
    assert all(part in page for part in ('id="changes"', 'class="environment-change"', 'id="history"', 'class="strip"'))
