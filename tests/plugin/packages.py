"""Gives a project a package with workloads, without installing anything."""

import os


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
