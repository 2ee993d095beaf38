"""Every lower bound in pyproject.toml is true: the package builds and works with just those versions."""

import re
import subprocess
import sys

import pytest

from scripts import engines
from tests.running import TESTS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info >= (3, 13), reason="the oldest versions have no wheels for this Python"),
]


def lowest(key):
    """The requirements under a key, each pinned to its lower bound. One that has none fails here."""
    listed = re.search(rf"(?m)^{key} = \[([^]]*)\]", (TESTS.parent / "pyproject.toml").read_text())[1]
    return [
        re.sub(r">=(?=[\d.]+$)", "==", each) if ">=" in each else pytest.fail(each) for each in listed.split('"')[1::2]
    ]


def test_each_command_and_a_run_work_with_the_oldest_version_of_each_dependency(project, tmp_path):
    python, pins = tmp_path / "env/bin/python", lowest("dependencies")
    (tmp_path / "build.txt").write_text("\n".join(lowest("requires")))
    engines.uv("venv", "--quiet", "--python", sys.executable, tmp_path / "env")
    install = "pip", "install", "--quiet", "--python", python, "--build-constraints", tmp_path / "build.txt"
    engines.uv(*install, "--only-binary", ":all:", *pins)
    engines.uv(*install, "--reinstall-package", "vllm-matrix", TESTS.parent, *pins)

    def command(*arguments, code=0):
        argv = [python.with_name("vllm-matrix"), *arguments]
        done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)
        assert (done.returncode, "Warning" in done.stderr) == (code, False), done.stdout + done.stderr
        return done.stdout + done.stderr

    project.python = python
    project.stand_in({"right": {}, "wrong": {"fail": "wrong_output"}}, device=["cpu", "acme"], devices=project.acme(0))
    run = project.run("-n", "2", "--junit-xml=junit.xml")
    assert [case.status for case in run.results.cases] == ["supported", "wrong_output"] * 2
    command("report", "out", "--out=page")
    assert "wrong_output" in (project.root / "page/index.html").read_text()
    command("diff", "out", "out")
    command("accept", "out", "--yes", "--reason=known")
    assert "expects wrong_output - known" in command("list")
    assert "A1" in command("devices")  # It asks NVML too, through the oldest bindings.
    assert "vllm is not installed" in command("doctor", code=1)
    assert '"axes"' in command("schema", "matrix")
    command("init", "copy")
    assert "features: " in command("list", "copy/matrices")
    project.matrix(engine={"max-model-len": "1.5K"}, axes={"device": "cpu"}, exlude=[])
    assert len(command("list", code=2).splitlines()) == 2
    for name in re.search(r"(?s)COMMAND\n(.*?)\n\n", command("--help"))[1].split("\n"):
        if subcommand := re.match(r" {4}(\w+)", name):
            assert command(subcommand[1], "--help").startswith("usage")
