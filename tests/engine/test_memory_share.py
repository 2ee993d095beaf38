"""The share of memory that each real release of vLLM takes by default."""

import pytest

from harness.child.jobs.packages import default_memory_share
from scripts import engines

pytestmark = [pytest.mark.engine, pytest.mark.slow]


@pytest.mark.parametrize(("engine", "share"), [("oldest", 0.9), ("current", 0.92), ("vllm-0.36", 0.92)])
def test_the_default_is_read_from_the_release(engine, share):
    assert default_memory_share(engines.site_packages(engines.engine(engine)) / "vllm") == share
