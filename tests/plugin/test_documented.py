"""The hooks and the workload of docs/reference/api.md, run as they stand there, on a simulated device."""

import csv
import json
import os
import re
from xml.etree import ElementTree

import pytest

from harness.cli import main
from tests.plugin.packages import install_workloads
from tests.running import STAND_IN_SETTINGS, TESTS, Project

FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", (TESTS.parent / "docs/reference/api.md").read_text(), re.DOTALL))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(root := tmp_path_factory.mktemp("documented"))
    (root / "conftest.py").write_text(FILES["conftest.py"])
    assert FILES["pyproject.toml"].startswith('[project.entry-points."vllm_matrix.workloads"]')
    site = install_workloads(project, **dict(re.findall(r'(\w+) = "(.*)"', FILES["pyproject.toml"])))
    for name in ("acme_lengths.py", "acme_lengths_requests.py"):
        (site / name).write_text(FILES[name])
    (site / "acme-smi").write_text('#!/bin/sh\necho "$@"\n')
    (site / "acme-smi").chmod(0o755)
    project.env["PATH"] += f"{os.pathsep}{site}"
    devices = project.acme(0)
    units = json.loads((root / "acme.json").read_text())
    (root / "acme.json").write_text(json.dumps([unit | {"simulated": True} for unit in units]))
    variants = {"right": {}, "refused": {"engine": {"additional_config": {"fail": "rejected"}}}}
    axes = {"device": "acme", "workload": "lengths", "dtype": ["float32", "float16"], "v": variants}
    project.matrix(**STAND_IN_SETTINGS, devices=devices, axes=axes, exclude={"dtype": "float16", "v": "refused"})
    return project.run("--junit-xml=junit.xml")


def test_the_examples_do_what_they_say(run):
    right, _, skipped = run.results.cases
    assert (right.status, right.workloads, right.evidence["lengths"]) == ("supported", ["lengths"], [1, 7, 16])
    assert (right.env["ACME_LOG_LEVEL"], right.arguments["max_num_seqs"], right.facts) == ("debug", 4, {"tries": 1})
    assert (run.folder / right.files["driver 0"]).read_text() == "log 0\n"
    assert (skipped.status, skipped.reason) == ("skipped", "the A1 has no float16")


def test_a_verdict_on_a_simulated_device_says_so_in_every_format(run, tmp_path):
    assert main(["report", str(run.folder), f"--out={tmp_path}"]) == 0
    for verdict in ("supported", "rejected"):
        assert re.search(rf"{verdict} .* m::\S+ \(simulated\)", run.output)
        assert f"{verdict} (simulated)" in run.output
        assert f"{verdict}</b> <em>simulated</em>" in (tmp_path / "index.html").read_text()
        for name in ("summary.md", "support.md"):
            assert f"{verdict} (*simulated*)" in (tmp_path / name).read_text()
    assert "| rejected (simulated) | 1 |" in (tmp_path / "summary.md").read_text()
    assert "rejected <em>simulated</em></span>\n<b>1 case" in (tmp_path / "index.html").read_text()
    assert "- *simulated*: " in (tmp_path / "support.md").read_text()
    rows = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    assert [row["marks"] for row in rows if row["status"] != "skipped"] == ["simulated"] * 2
    junit = ElementTree.parse(run.folder.parent / "junit.xml")
    assert len(junit.findall(".//property[@name='simulated'][@value='true']")) == 2


def test_the_list_of_devices_says_so_too(run, project, capsys):
    devices = {"acme": {"query": ["cat", str(run.folder.parent / "acme.json")]}}
    assert main(["devices", str(project.matrix(devices=devices, axes={"device": "acme"}))]) == 0
    assert "0: A1, simulated, " in capsys.readouterr().out
