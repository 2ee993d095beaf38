"""A built-in workload is one folder that uses only the public API, so that a vendor's can do all that it does."""

import ast
import re
import sys
from pathlib import Path

import pytest

import harness
from harness.child import workload_api
from harness.matrix.schema.workloads import BUILT_IN

PACKAGE = Path(harness.__file__).parent
WORKLOADS = PACKAGE / "workloads"
FOLDERS = sorted(path.parent.name for path in WORKLOADS.glob("*/__init__.py"))


def imports(path):
    """Each imported name as (leading dots, module, name). The name is None for `import module`."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, node.module or "", alias.name) for alias in node.names)


def is_allowed(dots, module, name):
    if dots:
        return dots == 1
    return name in harness.__all__ if module == "harness" else module.partition(".")[0] in sys.stdlib_module_names


def public_names_used_by(path):
    """The names that this file takes from `harness`, itself or through the files of its folder."""
    for dots, module, name in imports(path):
        if dots:
            yield from public_names_used_by(path.with_name(f"{module or name}.py"))
        elif module == "harness":
            yield name


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_workload_imports_only_the_standard_library_its_own_folder_and_public_names(folder):
    files = (WORKLOADS / folder).rglob("*.py")
    assert [(file.name, each) for file in files for each in imports(file) if not is_allowed(*each)] == []


@pytest.mark.parametrize("folder", FOLDERS)
def test_its_requests_use_only_the_names_that_the_engines_interpreter_has(folder):
    assert set(public_names_used_by(WORKLOADS / folder / "requests.py")) <= set(workload_api.__all__)


def test_each_folder_has_one_registry_line_and_no_other_module_names_it():
    assert {name: value.partition(":")[0] for name, value in BUILT_IN.items()} == {
        folder: f"harness.workloads.{folder}" for folder in FOLDERS
    }
    mention = re.compile(rf"\bworkloads[./]({'|'.join(FOLDERS)})\b")
    found = [
        (str(path.relative_to(PACKAGE)), name)
        for path in PACKAGE.rglob("*.py")
        for name in mention.findall(path.read_text())
    ]
    assert found == [("matrix/schema/workloads.py", name) for name in BUILT_IN]


def test_no_module_imports_the_package_of_the_workloads():
    files = [path for path in PACKAGE.rglob("*.py") if "workloads" in path.read_text()]
    names = [(path, f"{module}.{name}") for path in files for _, module, name in imports(path)]
    assert [(path, name) for path, name in names if re.match(r"(harness\.)?workloads\b", name)] == []


@pytest.mark.parametrize("package", ["workloads", "judging", "script", "child"])
def test_code_that_runs_in_the_engines_interpreter_has_the_syntax_of_python_3_9(package):
    files = list((PACKAGE / package).rglob("*.py"))
    trees = [ast.parse(file.read_text(), file, feature_version=(3, 9)) for file in files]
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    assert calls
    # This parses in 3.9, and fails only when it runs.
    assert [ast.unparse(call) for call in calls if ast.unparse(call.func) == "zip" and call.keywords] == []
