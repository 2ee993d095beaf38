"""`--matrix-require` is met only by the kind of case that was asked for."""

import pytest

from harness.plugin import require
from tests.report.builders import case, run
from tests.running import STAND_IN_SETTINGS

SKIPPED = case("skipped", reason="needs the package acme")
CONTRACT = case(axes={"rule": "a"}, contract=True, stage="call")
CONFIG = case(axes={"rule": "b"}, stage="config")
ON_CPU = case(axes={"device": "cpu"})
RUNS = {
    "a contract case, named": ([CONTRACT, SKIPPED], ["cuda"], "no engine case ran on cuda"),
    "a contract case, unnamed": ([CONTRACT, SKIPPED], [], "no engine case ran"),
    "a config case": ([CONFIG, SKIPPED], ["cuda"], "no engine case ran on cuda"),
    "another device's engine": ([ON_CPU, SKIPPED], ["cpu", "cuda"], "no engine case ran on cuda"),
    "another device's case": ([ON_CPU, case("skipped", stage="config")], ["cpu", "cuda"], "no case ran on cuda"),
    "over the budget": ([CONTRACT, case("not_run", left_out="budget")], ["cuda"], "no engine case ran on cuda"),
    "nothing": ([SKIPPED], [], "no case ran"),
    "one engine of two": ([case(axes={"n": "1"}), SKIPPED], ["cuda"], None),
    "a device that was not named": ([ON_CPU, SKIPPED], [], None),
    "only contracts": ([CONTRACT], ["cuda"], None),
    "contracts and a call that needs hardware": ([CONTRACT, case("skipped", stage="call")], [], None),
    "a shard's unsampled engines": ([CONTRACT, case("not_run", left_out="sample")], ["cuda"], None),
    "a shard with no case for a device": ([ON_CPU], ["cpu", "cuda"], None),
}


@pytest.mark.parametrize(("cases", "devices", "lack"), RUNS.values(), ids=RUNS)
def test_what_a_run_lacks(cases, devices, lack):
    problems = [problem.partition(";")[0] for problem in require.unmet(run(*cases), devices)]
    assert problems == ([f"--matrix-require: {lack}"] if lack else [])


def test_a_contract_case_does_not_stand_in_for_an_engine(project):
    contract = {"contract": True, "call": {"target": "os.path:basename", "args": ["a/b"]}}
    variants = {"contract": contract | {"check": {"values": {"result": "b"}}}}
    variants["engine"] = {"requires": {"packages": "no_such"}}
    project.matrix(**STAND_IN_SETTINGS, axes={"device": "cpu", "v": variants})
    done = project.run("--device=cpu", "--matrix-require")
    assert (done.code, done.statuses("v")) == (1, {"contract": "supported", "engine": "skipped"})
    assert "no engine case ran on cpu; m::v=engine-device=cpu is skipped: needs the package no_such" in done.output
