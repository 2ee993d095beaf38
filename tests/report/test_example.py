"""reports/example must be what this release makes of the runs that are stored with it."""

import base64
import re
import zlib
from pathlib import Path

import pytest

from harness.results import store

EXAMPLE = Path(__file__).parents[2] / "reports/example"
SOURCES = {"README.md", "features.yaml", "runs", "screenshot.png"}
PACKED = re.compile(r'(?<="evidence":\[)"([^"]*)"')


def content(file):
    """What a file says. Builds of zlib differ in how they pack the page's evidence, so that is unpacked."""
    if file.suffix == ".json":
        return store.load(file)
    return PACKED.sub(lambda packed: zlib.decompress(base64.b64decode(packed[1])).decode(), file.read_text())


def written(folder):
    files = {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}
    return {str(name): content(file) for name, file in files.items() if name.parts[0] not in SOURCES}


@pytest.fixture(scope="module")
def stored():
    return written(EXAMPLE)


def test_the_example_is_not_stale(command, tmp_path, stored):
    assert command("report", EXAMPLE / "runs", "--out=site")[0] == 0
    fresh = written(tmp_path / "site")
    stale = [name for name in fresh | stored if fresh.get(name) != stored.get(name)]
    assert not stale, "run `make example`, which needs no vLLM, and commit reports/example"


def test_it_shows_two_devices_over_several_nights_and_says_that_its_fault_is_planted(stored):
    assert {case.device for case in stored["results.json"].cases} == {"cpu", "simchip"}
    assert "of 3 nights" in stored["index.html"]
    for name in ("index.html", "summary.md", "support.md"):
        assert "a fault was planted in simchip on purpose" in stored[name]


def test_it_has_no_path_of_the_machine_that_made_it():
    for file in (EXAMPLE / "runs").rglob("*.*"):
        assert not re.search(r"/(home|root|Users|work)/|/tmp/(?!vllm-matrix-)", file.read_text()), file
