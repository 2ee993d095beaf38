"""A vendor's device package, written as the manual shows."""

VENDOR_DEVICE = """
from harness.devices.accelerator import Accelerator
from harness.devices.survey import Row, Survey, run_tool


class Acme(Accelerator):
    name = "acme"
    platform = "acme"
    variables = ("ACME_VISIBLE_DEVICES",)

    def survey(self, host, wanted):
        number, name = run_tool(["echo", "0,Acme One"], host).strip().split(",")
        return Survey(rows=[Row(id=number, name=name, total_bytes=8 << 30, used_bytes=0)])
"""


def install_vendor_device(project):
    """Returns the folder to put on `PYTHONPATH`."""
    site = project.root / "site"
    (site / "acme_matrix-1.dist-info").mkdir(parents=True)
    (site / "acme_matrix-1.dist-info/METADATA").write_text("Name: acme-matrix\nVersion: 1\n")
    (site / "acme_matrix-1.dist-info/entry_points.txt").write_text("[vllm_matrix.devices]\nacme = acme_matrix:Acme\n")
    (site / "acme_matrix.py").write_text(VENDOR_DEVICE)
    return site
