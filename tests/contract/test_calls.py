"""Contract cases on stand-in functions, run as a user would run them."""

import shutil
from pathlib import Path

import pytest

from tests.contract import stand_ins
from tests.running import Project

HERE = Path(__file__).parent
MODULES = {
    "stand_in_calls.py": (HERE / "stand_in_calls.py").read_text(),
    "needs_driver.py": "from acme_driver import VERSION\n\ndef version():\n    return VERSION",
    "refuses_import.py": "raise ValueError('not on this device')",
}


def calls_project(root):
    project = Project(root)
    project.env["PYTHONPATH"] = stand_ins.site(root / "site", MODULES)
    return project


@pytest.fixture(scope="module", params=[[], ["--matrix-isolate"]], ids=["forked", "isolated"])
def cases(request, tmp_path_factory):
    project = calls_project(tmp_path_factory.mktemp("calls"))
    shutil.copy(HERE / "calls.yaml", project.root / "matrices")
    return project.run(*request.param).by("v")


def test_each_case_gets_the_status_in_its_label(cases):
    assert {label: case.status for label, case in cases.items()} == {label: label.split("-")[0] for label in cases}


def test_only_a_right_answer_or_the_calls_own_refusal_passes(cases):
    right = {label for label in cases if label.startswith(("supported", "fallback", "rejected"))}
    assert {label for label, case in cases.items() if case.outcome == "passed"} == right - {"supported-not-refused"}


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("wrong_output-value", "result.0 is [2], and should be [3]"),
        ("wrong_output-variable", 'ACME_METHOD is "spawn", and should be "fork"'),
        ("wrong_output-level", "level error that matches 'falling back' should be logged, and there is warning"),
        ("wrong_output-forbidden", 'warning "falling back" should not be logged'),
        ("wrong_output-refused-silently", "it refused with ValueError: not on this device"),
        ("blocked-misspelt-function", "refuze"),
        ("blocked-import-refuses", "refuses_import.py:1 fails to load: not on this device"),
        ("blocked-late-import", "needs Gone from vllm.config, which this vLLM does not have"),
    ],
)
def test_the_cause_says_what_differs(cases, label, message):
    assert message in cases[label].cause.message


def test_the_record_shows_that_no_hardware_ran_and_what_was_replaced(cases):
    stub = cases["supported-stub"]
    assert (stub.contract, stub.stage, stub.stubs, stub.model) == (True, "call", ["acme_driver.memory"], None)
    assert cases["supported-stub-before-import"].stubs == ["acme_driver"]
    assert cases["fallback-logged"].fallbacks == ["logged: falling back"]
    assert "acme_absent" in cases["skipped-absent"].reason


def test_only_a_call_on_hardware_is_leased_and_gated(tmp_path):
    project = calls_project(tmp_path)
    project.matrix(
        devices=project.acme(0) | project.acme(8, name="busy"),
        timeouts={"memory": 0},
        call={"target": "os:getenv", "args": ["ACME_VISIBLE_DEVICES"]},
        axes={
            "device": ["acme", "busy"],
            "v": {
                "real": {"check": {"values": {"result": "0"}}},
                "contract": {"contract": True, "check": {"values": {"result": None}}},
            },
        },
    )
    assert {(case.device, case.axes["v"]): (case.status, len(case.memory)) for case in project.run().results.cases} == {
        ("acme", "real"): ("supported", 1),
        ("busy", "real"): ("blocked", 1),
        ("acme", "contract"): ("supported", 0),
        ("busy", "contract"): ("supported", 0),
    }
