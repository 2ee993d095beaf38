"""The first promise: a program, matrix or CI job that was written against the release keeps working.

The folder `23acbb1` holds what that commit shipped and wrote. Never regenerate it: a later release gets its own.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.release import surface
from tests.release.surface import RELEASE, command, saved
from tests.release.vendor import install_vendor_device
from tests.running import TESTS

IDS = saved("ids.json")
SHIPPED = [Path(name).name for name in IDS if name.startswith("shipped/")]


@pytest.mark.parametrize("name", IDS)
def test_a_released_matrix_gives_the_same_ids(name):
    assert surface.case_ids(RELEASE / name) == IDS[name]


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_matrix_still_has_its_released_ids(name):
    today = surface.case_ids(TESTS.parent / "matrices" / name)
    assert set(IDS[f"shipped/{name}"]) - set(today) == set()


@pytest.mark.parametrize("kind", ["matrix", "results"])
def test_no_key_or_fixed_value_is_gone(kind):
    assert set(saved("keys.json")[kind]) - set(surface.keys(kind)) == set()


@pytest.mark.parametrize(("name", "flags"), saved("commands.json").items())
def test_a_command_keeps_its_flags(name, flags):
    assert set(flags) - set(surface.flags(name)) == set()


@pytest.mark.parametrize(("name", "released"), saved("python.json").items())
def test_a_python_name_takes_the_released_arguments(name, released):
    today = surface.parameters(name)
    assert len(today) >= len(released)
    for before, now in zip(released, today, strict=False):
        assert now in (before, f"{before}=")
    assert all(added.endswith("=") for added in today[len(released) :])


def test_a_job_with_every_option_runs(project):
    project.stand_in({"a": {}}, device=["cpu", "vacc"], stage="config")
    (project.root / "matrices").rename(project.root / "grids")
    (project.root / "pytest.ini").write_text("[pytest]\nmatrix_paths = grids\n")
    earlier = RELEASE / "results/over_budget.json"
    options = f"""
        grids --device cpu --matrix-device=cpu --matrix-python={sys.executable} --matrix-runner=lab
        --matrix-model={TESTS}/stand_in_engine/model --matrix-require --matrix-strict --matrix-resume
        --matrix-retries=1 --matrix-isolate --matrix-sample=pairwise --matrix-seed=7 --matrix-budget=1h30m
        --matrix-history={earlier} --matrix-baseline={earlier} --matrix-shipped
    """
    run = project.run(*options.split())
    assert (run.code, run.results.runner, run.statuses("device")) == (0, "lab", {"cpu": "supported"})


def test_the_entry_module_can_be_named_where_plugins_do_not_load_by_themselves(project):
    project.matrix(axes={"device": "vacc"})
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    run = project.run("-p", "harness.plugin.entry")
    assert (run.code, run.statuses("device")) == (0, {"vacc": "skipped"})


def test_the_documented_device_package_is_found_by_the_installed_command(project):
    argv = [Path(sys.executable).with_name("vllm-matrix"), "devices"]
    env = project.env | {"PYTHONPATH": str(install_vendor_device(project))}
    output = subprocess.run(argv, cwd=project.root, env=env, capture_output=True, text=True, check=True).stdout
    assert "Acme One" in output


def test_init_copies_the_released_matrices_out(tmp_path):
    assert command("init", tmp_path)[0] == 0
    assert set(SHIPPED) <= {path.name for path in (tmp_path / "matrices").iterdir()}
