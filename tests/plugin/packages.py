"""Gives a project a package with workloads, without installing anything."""

import os
import shutil
from pathlib import Path

import harness


def install_workloads(project, **entry_points):
    """Returns the folder, on pytest's path, in which the package's modules belong."""
    site = project.root / "site"
    info = site / "vendor_checks-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: vendor-checks\nVersion: 1.0\n")
    lines = [f"{name} = {target}" for name, target in entry_points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[vllm_matrix.workloads]", *lines, ""]))
    project.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), project.env.get("PYTHONPATH")]))
    return site


def copy_built_in_workload(project, name, class_name, new_name):
    """Copies the workload's folder into an outside package, and changes nothing but its name."""
    site = install_workloads(project, **{new_name: f"acme_{new_name}:{class_name}"})
    package = shutil.copytree(Path(harness.__file__).with_name("workloads") / name, site / f"acme_{new_name}")
    source = (package / "__init__.py").read_text()
    (package / "__init__.py").write_text(source.replace(f'name = "{name}"', f'name = "{new_name}"'))
