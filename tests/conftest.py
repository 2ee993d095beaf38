import os

import pytest

from tests.running import Project

# Page faults take much of an engine's time. With these, the C library keeps freed memory and asks for huge pages.
FEWER_PAGE_FAULTS = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=268435456"


@pytest.fixture(autouse=True)
def quicker_engines(request, monkeypatch):
    """Settings that make real vLLM quicker in a test, and change nothing that it computes."""
    if request.node.get_closest_marker("engine") or request.node.get_closest_marker("plugins"):
        monkeypatch.setenv("TEST_ENGINE_LESS_GC", "1")  # `scripts/engines.py` explains it.
        monkeypatch.setenv("GLIBC_TUNABLES", FEWER_PAGE_FAULTS)
        if "PYTEST_XDIST_WORKER" in os.environ:  # The other workers need the other cores.
            monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
