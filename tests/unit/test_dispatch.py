"""The graph mode that really ran, and the steps that ran outside their graphs."""

import pytest

from harness.run.readback import dispatch
from tests.unit.builders import IN_TREE, VENDOR, decode, prefill, read_back, worker


def read(*workers, platform=IN_TREE):
    return dispatch.read(read_back(*workers), platform)


def both(decodes, prefills):
    return [prefill(6, prefills), decode(1, decodes)]


@pytest.mark.parametrize(
    ("configured", "decodes", "prefills", "mode"),
    [
        ("FULL", "full", "full", "FULL"),
        ("FULL", "eager", "eager", "NONE"),
        ("FULL_AND_PIECEWISE", "full", "piecewise", "FULL_AND_PIECEWISE"),
        ("FULL_AND_PIECEWISE", "piecewise", "piecewise", "PIECEWISE"),
        ("FULL_AND_PIECEWISE", "full", "eager", "FULL_DECODE_ONLY"),
    ],
)
def test_the_mode_is_derived_from_how_the_steps_ran(configured, decodes, prefills, mode):
    assert read(worker(configured, both(decodes, prefills), counters={"num_cudagraph_captured": 4})).mode == mode


@pytest.mark.parametrize("steps", [None, both("eager", "eager")])
@pytest.mark.parametrize(
    ("configured", "counters", "platform", "mode"),
    [
        ("FULL", {"num_cudagraph_captured": 0}, IN_TREE, "NONE"),
        ("FULL", {"num_cudagraph_captured": 4}, IN_TREE, None),
        ("FULL", {"num_cudagraph_captured": 0}, VENDOR, None),
    ],
)
def test_where_replays_cannot_be_heard_only_the_lack_of_graphs_is_known(steps, configured, counters, platform, mode):
    assert read(worker(configured, steps, heard=False, counters=counters), platform=platform).mode == mode


def test_workers_that_disagree_match_no_mode():
    assert read(worker("FULL", both("full", "full")), worker("FULL", both("eager", "eager"))).mode == "FULL+NONE"
