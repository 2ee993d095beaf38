"""A failure's script exits 1 with the fault and 0 without, on real vLLM in an interpreter that has no harness."""

import os
import signal

import pytest

from scripts import engines
from tests.engine.conftest import EAGER, PLANTED
from tests.engine.test_graphs import PLANTED as GRAPH_FAULTS
from tests.engine.test_graphs import V1, on_simchip

pytestmark = pytest.mark.engine
slow = pytest.mark.slow
SERVED = {"entrypoint": "server"}
OWN_MODEL = {"model": None}
CHECK = "def is_quiet(llm):\n    import os\n    assert not os.environ['PLANTED_FAULT'], 'it\\'s \"planted\"'\n"


def case(fault, workload="text", status="wrong_output", marks=slow, **settings):
    name = "-".join([fault, *settings.keys() - {"model", "engine"}])
    return pytest.param(fault, workload, status, settings, id=name, marks=marks)


def exit_codes(project, python, fault, status):
    project.env["PLANTED_FAULT"] = fault
    run = project.run()
    (result,) = run.results.cases
    assert result.status == status
    script = run.folder / result.reproducer
    return [project.execute(python, script, PLANTED_FAULT=each).returncode for each in (fault, "")]


@pytest.mark.parametrize(
    ("fault", "workload", "status", "settings"),
    [
        case("lone_prefill", marks=()),
        case("flat_probabilities", **SERVED),
        case("nan"),
        case("signal", status="crashed"),
        case("exception", status="crashed", env={"VLLM_ENABLE_V1_MULTIPROCESSING": "1"}),
        case("refusal", status="rejected"),
        case("warning", status="fallback", fallback_logs="running in eager mode"),
        case("ignored_abort", **SERVED),
        case("own_check", checks="own.py:is_quiet"),
        case("ignored_temperature", "sampling"),
        case("ignored_top_p", "sampling"),
        case("ignored_seed", "sampling"),
        case("ignored_frequency_penalty", "sampling"),
        case("ignored_stop", "sampling"),
        case("ignored_grammar", "structured_output"),
        case("swapped_adapters", "lora", engine={"max_loras": 3}),
        case("neighbours_in_the_mean", "pooling", **OWN_MODEL),
        case("stale_input", "audio", **OWN_MODEL),
        case("ignored_input", "image", **OWN_MODEL),
    ],
)
def test_on_the_cpu(project, small, fault, workload, status, settings):
    (project.root / "matrices/own.py").write_text(CHECK)
    project.env |= PLANTED
    project.matrix(**{"model": small, **settings}, axes=EAGER | {"workload": workload})
    assert exit_codes(project, engines.engine("current"), fault, status) == [1, 0]


@slow
def test_a_hang_that_leaves_a_process_with_the_output_open(project, small, tmp_path):
    pids = tmp_path / "pids"
    project.env |= PLANTED
    project.matrix(model=small, engine={"additional_config": {"file": str(pids)}}, timeouts={"generate": 8}, axes=EAGER)
    codes = exit_codes(project, engines.engine("current"), "hang", "timeout")
    os.kill(int(pids.read_text().split()[1]), signal.SIGKILL)  # It is in a session of its own, where no script looks.
    assert codes == [1, 0]


@slow
@pytest.mark.parametrize(
    ("fault", "workload", "status"),
    [("eager_padded_decode", "text", "fallback"), ("cache_stays", "sleep", "wrong_output")],
)
def test_on_simchip(tmp_path, small, fault, workload, status):
    project = on_simchip(V1, tmp_path)
    axes = EAGER | {"device": "simchip", "cudagraph_mode": "FULL_DECODE_ONLY", "workload": workload}
    project.matrix(model=small, env=GRAPH_FAULTS, axes=axes)
    assert exit_codes(project, engines.engine("simchip-alone"), fault, status) == [1, 0]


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
