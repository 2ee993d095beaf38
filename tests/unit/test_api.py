"""The public names of `harness`."""

import doctest
import re
import subprocess
import sys

import pytest

import harness
from tests.release.test_results import FIRST
from tests.report.builders import case, run, saved
from tests.running import TESTS

PAGE = TESTS.parent / "docs/reference/api.md"


def test_the_documented_examples_run(monkeypatch):
    monkeypatch.chdir(TESTS.parent)
    blocks = re.findall(r"```pycon\n(.*?)```", PAGE.read_text(), re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, PAGE.name, None, None)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("name", harness.__all__)
def test_a_public_name_exists_and_is_documented(name):
    assert getattr(harness, name) is not None
    assert name in dir(harness)
    assert re.search(rf"`(harness\.)?{name}\b", PAGE.read_text())


def test_names_load_on_first_use_and_a_private_one_never():
    code = """if True:
        import sys, harness
        assert not hasattr(harness, "compare")
        assert "pydantic" not in sys.modules
        from harness import *
        assert callable(diff) and "pydantic" in sys.modules
        assert not {"pytest", "torch", "vllm"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_one_nights_folders_are_merged_and_several_nights_are_refused(tmp_path):
    for runner in ("a", "b"):
        saved(run(case(), runner=runner), tmp_path / runner)
    assert [part.runner for part in harness.load_results(tmp_path).parts] == ["a", "b"]
    saved(run(case(), night=1), tmp_path / "later")
    with pytest.raises(harness.UserError, match="several nights"):
        harness.load_results(tmp_path)


def test_released_results_open_as_typed_values():
    changes = harness.diff(FIRST / "run.json", str(FIRST / "killed"))
    (regression,) = (change for change in changes if change.regression)
    assert isinstance(regression, harness.Change)
    assert isinstance(regression.old, harness.CaseResult)
    assert (regression.id, regression.statuses()) == ("v=fragile-device=cpu", ("supported", "not_run"))


@pytest.mark.parametrize("matrix_paths", [["grids"], "grids"])
def test_a_matrix_is_named_as_pytest_would_name_it(tmp_path, matrix_paths):
    path = tmp_path / "grids/gpu/m.yaml"
    path.parent.mkdir(parents=True)
    path.write_text("axes: {device: cuda}")
    assert [one.name for one in harness.load_matrix(path, matrix_paths=matrix_paths).cases] == ["gpu/m::device=cuda"]


def test_a_bad_matrix_is_a_user_error_with_its_line(tmp_path):
    (tmp_path / "m.yaml").write_text("axes:\n  device: cdua\n")
    with pytest.raises(harness.UserError, match=r"m\.yaml:2: unknown device 'cdua'"):
        harness.load_matrix(tmp_path / "m.yaml")
