"""Workloads of an outside package on real vLLM. They use the same API as the built-in ones."""

import pytest

from scripts import engines
from tests.engine.conftest import EAGER, PLANTED, QUICK, faults, with_one_attempt
from tests.engine.reproducing import FAULTS_OFF, assert_scripts_follow_the_faults
from tests.plugin.packages import copy_built_in_workload, install_workloads

pytestmark = [pytest.mark.engine, pytest.mark.slow]

PLAIN = """
from pathlib import Path

import harness


class Plain(harness.Workload):
    name = "plain"
    requests = Path(__file__).with_name("plain_requests.py")
    output = harness.Transcript

    def judge(self, output, trial):
        return harness.judge_tokens(output, trial)
"""
PLAIN_REQUESTS = """
def run(engine, options):
    engine.generate("greedy without logprobs", [engine.prompts(0).short(8, temperature=0, logprobs=None)])
    return engine.transcript
"""


def test_a_copy_of_a_built_in_workload_gives_the_same_verdicts_a_script_and_a_shrunk_report(project, small):
    copy_built_in_workload(project, "lora", "Lora", new_name="adapters")
    # With two slots, the CPU's own LoRA kernels are wrong in the same step. `shrink` would drop `max_loras` from the
    # matrix and end at that fault, so the copy asks for a spare slot itself.
    (source,) = project.root.glob("site/acme_adapters/__init__.py")
    source.write_text(source.read_text().replace('"max_loras": 2', '"max_loras": 3'))
    axes = EAGER | {"fault": faults("healthy", "ignored_adapter"), "workload": ["lora", "adapters"]}
    # `shrink` would drop this variable from the matrix, and each of its engines would then compile for minutes.
    project.env |= QUICK
    project.matrix(model=small, env=PLANTED, engine={"max_loras": 3}, axes=axes)
    run = with_one_attempt(project).run()
    verdicts = {(case.axes["fault"], case.axes["workload"]): (case.status, case.cause) for case in run.results.cases}
    assert verdicts["healthy", "adapters"] == verdicts["healthy", "lora"] == ("supported", None)
    assert verdicts["ignored_adapter", "adapters"] == verdicts["ignored_adapter", "lora"]
    failed = run.results.cases[-1]
    assert (failed.workloads, failed.status) == (["adapters"], "wrong_output")
    shrunk = project.command("shrink", "out", failed.id, "--out=bug", *project.options)
    assert "for one request" in shrunk.stdout

    del project.env["PYTHONPATH"]  # A script does not need the workload's package.
    assert_scripts_follow_the_faults(project, run, [failed])
    script = (engines.engine("current"), project.root / "bug/reproduce.py")
    assert [project.execute(*script, **env).returncode for env in ({}, FAULTS_OFF)] == [1, 0]


def test_a_request_that_spells_out_greedy_settings_is_judged_as_greedy(project, small):
    site = install_workloads(project, plain="plain:Plain")
    (site / "plain.py").write_text(PLAIN)
    (site / "plain_requests.py").write_text(PLAIN_REQUESTS)
    axes = EAGER | {"workload": "plain", "fault": faults("healthy", "wrong_without_logprobs")}
    project.matrix(model=small, env=PLANTED, axes=axes)
    run = with_one_attempt(project).run()
    assert run.statuses("fault") == {"healthy": "supported", "wrong_without_logprobs": "wrong_output"}
    del project.env["PYTHONPATH"]
    assert_scripts_follow_the_faults(project, run)
