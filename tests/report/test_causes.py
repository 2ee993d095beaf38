"""What a group of failures is said to share."""

import itertools

import pytest

from harness.report.content.environments import facts
from harness.report.content.report import Report
from harness.results.merge import merge
from harness.results.record import DeviceInfo, Environment
from tests.report.builders import case, crash, run


def night(fails):
    def cases(runner):
        for backend, dtype in itertools.product("ABCD", "xy"):
            axes = {"backend": backend, "dtype": dtype, "size": "8"}
            yield crash("a", axes) if fails(backend + dtype + runner) else case(axes=axes)
        yield case("skipped", {"device": "rocm"})

    return merge([run(*cases(runner), runner=runner) for runner in "12"])


@pytest.mark.parametrize(
    ("fails", "pattern", "reach"),
    [
        (lambda at: "x" in at, "all 8 have dtype=x", "every such case fails this way"),
        (lambda at: at[:2] in ("Ax", "Cx"), "all 4 have backend=A or C and dtype=x", "every such case fails this way"),
        (lambda at: "2" in at, "all 8 have runner=2", "every such case fails this way"),
        (lambda at: at in ("Ax1", "Bx2"), "both have dtype=x", "2 of the 8 such cases fail this way"),
        (lambda at: at in ("Ax1", "By2"), "they have no setting in common", "2 of the 16 cases tried fail this way"),
        (lambda at: True, "all 16 cases fail this way", ""),
        (lambda at: at == "Ax1", "", ""),
    ],
)
def test_a_group_names_what_sets_it_apart_and_how_many_have_that(fails, pattern, reach):
    (group,) = Report([night(fails)]).groups
    assert group.explanation() == list(filter(None, [pattern, reach]))


def test_a_cause_keeps_its_key_from_night_to_night():
    keys = [Report([run(crash(message))]).groups[0].key for message in ("at 0x1f", "at 0x2e", "another")]
    assert keys[0] == keys[1] != keys[2]


def test_a_package_with_its_devices_name_hides_no_unit():
    devices = {"acme": DeviceInfo(state="present", units=["A1"])}
    rows = facts(Environment(id="", host="", system="", python="", packages={"acme": "1.0"}, devices=devices))
    assert rows == {"acme": "A1", "acme package": "1.0"}
