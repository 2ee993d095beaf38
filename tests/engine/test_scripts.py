"""Scripts for the kinds of failure that no other test plants. The other tests run the scripts of their own faults."""

import os
import signal

import pytest

from harness.triage.bug_report import MAX_CHARACTERS
from scripts import engines
from tests.engine.conftest import EAGER, PLANTED, faults
from tests.engine.reproducing import assert_scripts_follow_the_faults
from tests.running import alive

pytestmark = pytest.mark.engine
slow = pytest.mark.slow

CHECK = """
import os

API_KEY = "a-key-that-only-this-file-has"


def is_quiet(llm):
    assert os.environ.get("PLANTED_FAULTS_OFF"), 'it\\'s "planted"'
"""


@pytest.mark.more
def test_the_script_of_a_wrong_token_holds_the_judge_and_fits_into_a_bug_report(project, small):
    project.matrix(model=small, env=PLANTED, axes=EAGER | {"fault": faults("lone_prefill")})
    run = project.run()
    (case,) = run.results.cases
    script = (run.folder / case.reproducer).read_text()
    assert (case.status, "def judge_tokens(" in script) == ("wrong_output", True)
    assert len(script) <= MAX_CHARACTERS - 3000  # The rest of a bug report needs that much.
    assert_scripts_follow_the_faults(project, run)


@slow
def test_too_few_logprobs_a_failed_check_and_an_error_while_building(project, small):
    (project.root / "matrices/own.py").write_text(CHECK)
    variants = faults("too_few_logprobs", "build_error") | {"own_check": {"checks": "own.py:is_quiet"}}
    project.matrix(model=small, env=PLANTED, axes=EAGER | {"v": variants})
    run = project.run("--matrix-isolate")
    assert list(run.statuses("v").values()) == ["wrong_output", "crashed", "wrong_output"]
    assert "a-key-that" not in (run.folder / run.by("v")["own_check"].reproducer).read_text()
    assert_scripts_follow_the_faults(project, run, fork=True)


@slow
def test_a_hang_that_leaves_a_process_with_the_output_open(project, small, tmp_path):
    pids = tmp_path / "pids"
    axes = EAGER | {"fault": faults("hang", file=str(pids))}
    project.matrix(model=small, env=PLANTED, timeouts={"generate": 20}, axes=axes)
    run = project.run("--matrix-isolate")
    try:
        assert run.results.cases[0].status == "timeout"
        assert_scripts_follow_the_faults(project, run)
    finally:
        # The fault leaves a process in a session of its own, where no script looks for it.
        if alive(orphan := int(pids.read_text().split()[1])):
            os.kill(orphan, signal.SIGKILL)


@slow
@pytest.mark.parametrize("stage", ["generate", "config"])
def test_vllms_own_fallbacks_are_shown_and_the_recorded_arguments_build(project, small, stage):
    project.env |= PLANTED
    project.matrix(model=small, stage=stage, axes=EAGER | {"backend": "FLASH_ATTN", "cudagraph_mode": "FULL"})
    run = project.run()
    (result,) = run.results.cases
    done = project.execute(engines.engine("current"), run.folder / result.reproducer)
    assert (done.returncode, "worker_extension_cls" in result.arguments) == (1, False)
    assert "WRONG: cudagraph_mode: expected FULL, got ['NONE']" in done.stdout
    assert ("WRONG: backend: expected FLASH_ATTN, got [['CPU_ATTN']]" in done.stdout) == (stage == "generate")
