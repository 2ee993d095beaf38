import os
import shutil
from pathlib import Path

import pytest

from harness.cli import main

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vllm-matrix" / "tools"
HINT = f"is missing; run scripts/tools.sh {TOOLS} .venv/bin/python"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `vllm-matrix` in an empty folder, and gives its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def tool_path():
    return f"{TOOLS / 'conda' / 'bin'}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def program(tool_path):
    return lambda name: shutil.which(name, path=tool_path) or pytest.fail(f"{name} {HINT}")


@pytest.fixture(scope="session")
def axe_source():
    file = Path(os.environ.get("VLLM_MATRIX_AXE") or TOOLS / "node_modules" / "axe-core" / "axe.min.js")
    if not (file.is_file() or shutil.which("npm")):
        pytest.skip("axe-core comes by npm, which is not installed")
    assert file.is_file(), f"{file} {HINT}"
    return file.read_text()
