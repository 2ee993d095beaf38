"""The values that really ran, from what each worker reports."""

import pytest

from harness.run.readback import effective
from tests.unit.builders import IN_TREE, VENDOR, read_back, worker


def ran(*workers, platform=IN_TREE, **more):
    return effective.of_engine(read_back(*workers, **more), platform)


@pytest.mark.parametrize(
    ("configured", "compiled_by", "platform", "mode"),
    [
        (3, "vllm", IN_TREE, "VLLM_COMPILE"),
        (3, "nothing", IN_TREE, "NONE"),
        (3, "nothing", VENDOR, None),
    ],
)
def test_the_compile_mode_rests_on_the_loaded_model(configured, compiled_by, platform, mode):
    reporting = worker(config={"compilation_mode": configured}, compiled_by=compiled_by)
    assert ran(reporting, platform=platform)["compilation_mode"] == mode


@pytest.mark.parametrize(
    ("each", "backend"),
    [
        ([["FLASH_ATTN", "MAMBA2_ATTN"]], "FLASH_ATTN"),
        ([["FLASH_ATTN", "TRITON_ATTN"]], "FLASH_ATTN+TRITON_ATTN"),
        ([["FLASH_ATTN"], None], None),
        ([], None),
    ],
)
def test_the_backend_is_that_of_every_attending_layer_of_every_worker(each, backend):
    assert ran(*(worker(backends=backends) for backends in each)).get("backend") == backend
