"""Cases that need a platform plugin, on a stand-in vLLM: one that works, is absent, or is broken."""

import pytest

from tests.contract import stand_ins
from tests.running import STAND_IN_SETTINGS, TESTS

DRIFT = "from vllm.config import Gone"
FINDING = "acme/{}.py:1 needs Gone from vllm.config, which this vLLM does not have"
BLOCK_SIZE = {"check": {"values": {"config.cache_config.block_size": 64}, "logs": {"match": "choosing"}}}


def run(project, packages, variants, **content):
    project.env["PYTHONPATH"] = stand_ins.site(project.root / "site", *packages)
    project.matrix(model=STAND_IN_SETTINGS["model"], axes={"device": "cpu", "v": variants}, **content)
    return project.run().by("v")


def test_a_contract_case_needs_only_its_own_plugin(project):
    variants = {
        "resolved": BLOCK_SIZE,
        "refused": {**BLOCK_SIZE, "engine": {"block_size": 3}, "check": {"env": {"UNSET": None}}},
        "called": {
            "call": {"target": "$platform.check_and_update_config", "args": ["$config"]},
            "assign": {"config.cache_config.block_size": None},
            **BLOCK_SIZE,
        },
        "unprepared": {
            "engine": {"block_size": 3},
            "call": {"target": "builtins:id", "args": ["$config"]},
            **BLOCK_SIZE,
        },
        "misspelt": {"call": {"target": "$platform.is_rocm"}, "check": {"values": {"platform.nothing": None}}},
        "too old": {**BLOCK_SIZE, "requires": {"packages": {"vllm": ">=0.12"}}},
        "absent": {**BLOCK_SIZE, "requires": {"platform_plugin": "zenith"}},
    }
    packages = [stand_ins.platform_plugin(worker=DRIFT), stand_ins.platform_plugin("other", platform=DRIFT)]
    cases = run(project, packages, variants, contract=True, requires={"platform_plugin": "acme"})
    assert {label: case.status for label, case in cases.items()} == {
        "resolved": "supported",
        "refused": "rejected",
        "called": "supported",
        "unprepared": "blocked",
        "misspelt": "wrong_output",
        "too old": "skipped",
        "absent": "skipped",
    }
    assert cases["too old"].reason == "needs vllm >=0.12, and 0.11.0 is installed"


@pytest.mark.parametrize(
    ("module", "text"),
    [
        ("platform", DRIFT),
        ("__init__", DRIFT),
        ("__init__", "def register(): from vllm.config import Gone\npatch = int"),
    ],
    ids=["class", "entry point", "register"],
)
def test_a_broken_platform_blocks_and_never_skips(project, module, text):
    needs = {"platform_plugin": "acme"}
    variants = {
        "engine": {},
        "contract": {"contract": True, "requires": needs, **BLOCK_SIZE},
        "too old": {"contract": True, "requires": {**needs, "packages": {"vllm": ">=0.12"}}, **BLOCK_SIZE},
    }
    plugin = stand_ins.platform_plugin(**{module: text})
    cases = run(project, [plugin], variants, devices={"cpu": {"platform": "acme"}})
    assert {case.status for case in cases.values()} == {"blocked"}
    assert all(case.cause.message.endswith(FINDING.format(module)) for case in cases.values())


@pytest.mark.parametrize(
    ("text", "message"),
    [(DRIFT, FINDING.format("worker")), ("raise ValueError('no')", "worker.py:1 fails to load: no")],
)
def test_a_broken_worker_blocks_the_cases_that_build(project, text, message):
    plugin = stand_ins.platform_plugin(device_type="acme", worker=text)
    variants = {"builds": {}, "resolves": {"stage": "config"}}
    cases = run(project, [plugin], variants, devices={"cpu": {"platform": "acme"}})
    assert (cases["builds"].status, cases["resolves"].status) == ("blocked", "supported")
    assert cases["builds"].cause.message.endswith(message)


def test_the_example_of_the_docs_passes(project):
    example = (TESTS.parent / "docs/reference/plugins.md").read_text().split("```yaml\n")[1].split("```")[0]
    (project.root / "matrices/acme.yaml").write_text(example)
    project.env["PYTHONPATH"] = stand_ins.site(project.root / "site", stand_ins.platform_plugin(device_type="acme"))
    result = project.run("--matrix-require", f"--matrix-model={STAND_IN_SETTINGS['model']}")
    assert (result.code, [case.outcome for case in result.results.cases]) == (0, ["passed"] * 3)
