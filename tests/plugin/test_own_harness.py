"""A project that has a `harness` of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness.results import store
from tests.plugin.vendor_device import install_vendor_device

BIN = Path(sys.executable).parent
PYTEST, MODULE, COMMAND = [BIN / "pytest"], [sys.executable, "-m", "pytest"], [BIN / "vllm-matrix", "run"]
BOTH = ["-m", "matrix or not matrix", "--matrix-report=out"]

# Its modules have the names of ours.
PACKAGE = {"__init__.py": "", "cli.py": "OWNER = 'project'", "report.py": "OWNER = 'project'", "plugin.py": ""}
CONFTEST = "import harness.cli\nassert harness.cli.OWNER == 'project'\n"
TEST = """
import harness.cli

def test_own():
    from harness import cli, report
    assert cli is harness.cli
    assert (cli.OWNER, report.OWNER) == ("project", "project")
    assert not hasattr(harness, "results")
"""


def write(project, files, package=None):
    files = files | ({f"{package}/{name}": text for name, text in PACKAGE.items()} if package else {})
    for name, text in files.items():
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).write_text(text)


def passes(project, *argv):
    """The last line of a command that must exit 0, without a warning."""
    argv = [*argv, "-p", "no:playwright", "-W", "error::pytest.PytestWarning"]
    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("argv", "package", "files"),
    [
        pytest.param(PYTEST, "harness", {"conftest.py": CONFTEST}, id="beside a conftest"),
        pytest.param(PYTEST, "tests/harness", {}, id="beside the tests"),
        pytest.param(PYTEST, "src/harness", {"pytest.ini": "[pytest]\npythonpath = src"}, id="pythonpath"),
        pytest.param(MODULE, "harness", {}, id="python -m"),
    ],
)
def test_its_tests_get_its_package(project, argv, package, files):
    write(project, {"tests/test_own.py": TEST, **files}, package)
    assert "1 passed" in passes(project, *argv)


def test_a_package_without_an_init_file_is_its_package_too(project):
    write(project, {"test_own.py": TEST}, "harness")
    (project.root / "harness/__init__.py").unlink()
    assert "1 passed" in passes(project, *PYTEST)


@pytest.mark.parametrize(
    ("argv", "package"),
    [
        pytest.param(PYTEST, "tests/deep/harness", id="found while collecting"),
        pytest.param([*MODULE, "-n", "auto"], "harness", id="in a worker"),
    ],
)
def test_its_tests_and_a_matrix_share_a_run(project, argv, package):
    write(project, {"tests/deep/conftest.py": CONFTEST, "tests/deep/test_own.py": TEST}, package)
    # Installed from a wheel, both packages go through pytest's assertion rewriter. This has the same effect.
    write(project, {"rewrite.py": "import pytest\npytest.register_assert_rewrite('harness')"})
    project.env["PYTHONPATH"] = str(project.root)
    project.stand_in({"a": {}})
    assert "2 passed" in passes(project, *argv, *BOTH, "-p", "rewrite")
    assert "supported" in (project.root / "out/index.html").read_text()


def test_the_command_runs_there_with_a_vendors_device(project):
    write(project, {"conftest.py": CONFTEST}, "harness")
    project.env["PYTHONPATH"] = f"{project.root}:{install_vendor_device(project)}"
    project.stand_in({"a": {}}, device="acme", devices={"acme": {"platform": "cpu"}})
    assert "1 passed" in passes(project, *COMMAND, "matrices", "-p", "harness.plugin")
    (environment,) = store.load(project.root / "reports/latest").environments
    assert environment.devices["acme"].units == ["Acme One"]


def test_any_other_project_gets_the_very_modules_that_the_plugin_uses(project):
    test = """
from harness import Case
from harness.devices import accelerator, protocol, survey

def test_ours(request):
    (case,) = [item.case for item in request.session.items if hasattr(item, "case")]
    assert isinstance(case, Case)
"""
    write(project, {"test_ours.py": test, "harness/notes.txt": "A folder of data is no package."})
    project.matrix(axes={"device": "vacc"})
    assert "1 passed, 1 skipped" in passes(project, *PYTEST, *BOTH)
