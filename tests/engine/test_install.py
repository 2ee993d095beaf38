"""The package as a user gets it."""

import subprocess
import sys

import pytest

from harness.results import store
from scripts import engines
from tests.running import TESTS

pytestmark = pytest.mark.engine


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
@pytest.mark.more
def test_a_clean_install_runs_from_an_empty_folder(project, small, tmp_path, source):
    """The wheel goes beside the oldest pytest and xdist that we support."""
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path / "dist", TESTS.parent], check=True)
        packages = [*(tmp_path / "dist").glob("*.whl"), "pytest==8.0.0", "pytest-xdist==3.8.0"]
    else:
        packages = [f"git+{TESTS.parent.as_uri()}"]
    engines.uv("venv", "--quiet", "--python", sys.executable, tmp_path / "env")
    engines.uv("pip", "install", "--quiet", "--python", tmp_path / "env/bin/python", *packages)
    assert not list((tmp_path / "env").glob("lib/*/site-packages/torch"))
    (empty := tmp_path / "empty").mkdir()
    argv = [tmp_path / "env/bin/vllm-matrix", "run", "--device", "cpu", "-k", "smoke", "-n", "auto"]
    argv += [*project.options, f"--matrix-model={small}"]
    subprocess.run(argv, cwd=empty, env=project.env | {"TORCHDYNAMO_DISABLE": "1"}, check=True)
    assert [case.status for case in store.load(empty / "reports/latest").cases] == ["supported", "fallback", "fallback"]
    assert "fallback" in (empty / "reports/latest/index.html").read_text()
