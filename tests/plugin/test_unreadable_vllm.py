"""A release of vLLM whose internals have changed blocks every case, and no device is blamed or praised for it."""

from dataclasses import replace

import pytest

from harness.child.exceptions import UnreadableVllm
from harness.child.protocol.engine import ResolvedConfig
from harness.child.readback.essentials import require_readable
from harness.run.readback import findings
from tests.unit.builders import IN_TREE, VENDOR, configuration, plan, read_back, worker

CHANGES = {
    "runner": "the attention backend (AttributeError",
    "steps": "the scheduler's steps",
    "configuration": "has no attribute 'speculative_config'",
    "generate": "no longer runs its requests in `_run_engine`",
    "ids": "other ids",
}


def test_every_case_says_so(project):
    project.stand_in({name: {"changed": name} for name in CHANGES})
    run = project.run()
    assert run.code == 1
    for name, case in run.by("v").items():
        assert (case.status, case.cause.type, CHANGES[name] in case.cause.message) == (
            "blocked",
            "UnreadableVllm",
            True,
        )
        assert "this says nothing of the device" in case.cause.message


@pytest.mark.parametrize("each", [worker(steps=None), worker(steps=[], read_errors={"the data type": "gone"})])
def test_only_a_vendors_own_runner_may_be_unreadable(each):
    require_readable(VENDOR, [each])
    with pytest.raises(UnreadableVllm):
        require_readable(VENDOR, [replace(each, has_vllms_runner=True)])


def test_the_workers_of_vllms_own_platform_must_answer():
    require_readable(VENDOR, [])
    with pytest.raises(UnreadableVllm, match="do not answer"):
        require_readable(IN_TREE, [])


def test_a_plugin_whose_workers_do_not_answer_is_not_green():
    found = findings.of_engine(plan(), VENDOR, ResolvedConfig(configuration(), True), read_back(), {}, ())
    assert found.unverified == ("workers",)
