"""An engine runs as it would in its interpreter's activated environment."""

import os
import shutil
import subprocess
import sys

import pytest

from harness.child.activation import activated
from harness.run.planning.machine import host_of
from harness.run.planning.plan import engine_environment


def test_a_program_beside_the_interpreter_is_found_as_after_the_real_activate_script(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (ninja := tmp_path / "bin/ninja").touch(0o755)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setenv("PYTHONHOME", "/elsewhere")
    script = f'. {tmp_path}/bin/activate && echo "$PATH $VIRTUAL_ENV ${{PYTHONHOME-unset}}"'
    real = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.split()
    env = engine_environment(host_of(str(tmp_path / "bin/python")).env, {})
    assert [env["PATH"], env["VIRTUAL_ENV"], env.get("PYTHONHOME", "unset")] == real
    assert shutil.which("ninja", path=env["PATH"]) == str(ninja)


def test_a_conda_environment_comes_first_unless_the_user_has_activated_it_and_put_something_ahead(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    python, path = str(tmp_path / "bin/python"), f"/cuda/bin:{tmp_path}/bin"
    assert activated(python, {"PATH": path}) == {"PATH": f"{tmp_path}/bin:/cuda/bin", "CONDA_PREFIX": str(tmp_path)}
    active = {"PATH": path, "CONDA_PREFIX": str(tmp_path)}
    assert activated(python, active) == active


@pytest.mark.parametrize("path", ["/cuda/bin", "/cuda/bin:{}"])
def test_a_system_python_does_not_hide_the_users_own_tools(tmp_path, path):
    env = activated(str(tmp_path / "python"), {"PATH": path.format(tmp_path)})
    assert env == {"PATH": f"/cuda/bin{os.pathsep}{tmp_path}"}
