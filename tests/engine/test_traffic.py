"""The `traffic` workload and its soak on real vLLM: healthy, and with a fault planted in each state that it seeks."""

import json
import os
import re
import time

import psutil
import pytest

from harness.workloads.traffic import aborts, cache, kinds, shapes, soak
from scripts import engines
from tests.engine.conftest import EAGER, NO_PREFIX_CACHE, PLANTED, QUICK, faults, on, with_one_attempt
from tests.engine.reproducing import FAULTS_OFF, FORK_SCRIPTS, assert_scripts_follow_the_faults
from tests.engine.test_graphs import V1, V2, axes, on_simchip

pytestmark = [pytest.mark.engine, pytest.mark.slow]
MINIATURE = "miniature:LlamaForCausalLM"
# The step that finds each fault, and the most requests that may be left after `shrink`.
FAULTS = {
    "end_of_the_context": (shapes.CONTEXT, 1),
    "decode_just_over_a_power_of_two": (shapes.LENGTHS, 1),
    "last_row_of_a_full_step": (shapes.LENGTHS, 1),
    "last_row_of_a_full_batch": (shapes.BATCH_SIZES, 16),
    "batch_just_over_a_power_of_two": (shapes.BATCH_SIZES, 5),
    "crowd_on_one_prefix": (cache.SHARED_PREFIX, 5),
    # Any step may be the first to come to that block, and then needs at most one request for each of the 24 blocks.
    "last_block_is_not_there": (None, 24),
    "evicted_block_is_still_found": (cache.EVICTION, 6),
    "resumed_request": (cache.LAST_BLOCKS, 4),
    "after_an_abort_in_the_queue": (aborts.EARLY_ABORTS, 3),
    "after_an_abort_in_prefill": (aborts.EARLY_ABORTS, 2),
    "after_an_abort_in_decode": (aborts.DECODE_ABORT, 2),
    "batch_of_only_unseeded_requests": (kinds.ALONE, 1),
    "beside_a_masked_request": (kinds.SIDE_BY_SIDE, 2),
}
SLOW_TO_SHRINK = (
    () if "TRAFFIC_SHRINK_ALL" in os.environ else ("last_block_is_not_there", "evicted_block_is_still_found")
)
"""These need a fresh engine for each smaller trace, and so over ten minutes. That variable shrinks them too."""
SEEDS = int(os.environ.get("TRAFFIC_SEEDS", 3))
SOAK = os.environ.get("TRAFFIC_SOAK", "2m")
MIB = 2**20


def test_the_short_form_finds_a_fault_in_each_state(project):
    planted = [name for name in FAULTS if "masked" not in name]  # Only the long form sends masks.
    grid = EAGER | {"fault": faults("healthy", *planted)}
    project.matrix(model=MINIATURE, env=PLANTED, axes=grid)
    run = with_one_attempt(project).run()
    healthy, *faulty = run.results.cases
    assert (healthy.status, healthy.workloads, healthy.steps_not_run) == ("supported", ["text", "traffic"], {})
    reached = healthy.evidence["reached"]
    assert [reached[name] for name in ("context", "batch", "step_tokens")] == [1024, 16, 256]
    assert (reached["highest_block"] + 1, min(reached["preempted"], reached["aborted"]) > 0) == (
        reached["blocks"],
        True,
    )
    assert {case.axes["fault"]: case.status for case in faulty} == dict.fromkeys(planted, "wrong_output")
    assert_scripts_follow_the_faults(project, run, faulty[-3:], fork=True)


def shrunk(project, fault):
    """The script that `shrink` leaves for this fault's case, and the number of its requests."""
    done = project.command("shrink", "out", f"fault={fault}", f"--out={fault}", *project.options)
    assert done.returncode == 0
    script = project.root / fault / "reproduce.py"
    requests = len(re.findall(r"^ +Request\(prompt=", script.read_text(), re.MULTILINE))
    print(f"{fault}: {requests} requests, {len(script.read_text()):,} characters")
    return script, requests


def assert_shrunk_scripts_follow_the_faults(project, scripts):
    runs = [(str(script), env) for script in scripts for env in ({}, FAULTS_OFF)]
    done = project.execute(engines.engine("current"), FORK_SCRIPTS, json.dumps(runs), **PLANTED)
    assert json.loads(done.stdout.splitlines()[-1]) == [1, 0] * len(scripts)


@pytest.mark.parametrize("half", [0, 1])
def test_each_fault_is_found_in_its_step_and_shrinks_to_a_few_requests(project, half):
    planted = dict(list(FAULTS.items())[half::2])
    project.matrix(model=MINIATURE, env=PLANTED, axes=EAGER | {"workload": "traffic", "fault": faults(*planted)})
    cases = with_one_attempt(project).run().by("fault")
    assert {name: (case.status, planted[name][0] and case.cause.step) for name, case in cases.items()} == {
        name: ("wrong_output", step) for name, (step, _) in planted.items()
    }
    found = {name: shrunk(project, name) for name in planted if name not in SLOW_TO_SHRINK}
    assert {name: count for name, (_, count) in found.items() if not 0 < count <= planted[name][1]} == {}
    assert_shrunk_scripts_follow_the_faults(project, [script for script, _ in found.values()])


def with_a_window_of_1024(project):
    """A miniature with few heads, because two layers of a trained model take ten minutes at 32,768 tokens."""
    shape = {"model_type": "mistral", "architectures": ["MistralForCausalLM"], "head_dim": 64}
    (project.root / "shape").mkdir()
    (project.root / "shape/config.json").write_text(json.dumps(shape | {"num_key_value_heads": 32}))
    assert project.command("miniature", "./shape", "--out=window", *project.options).returncode == 0
    config = project.root / "window/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"sliding_window": 1024}))
    return str(config.parent)


@pytest.mark.parametrize(("fault", "context"), [("decode_past_2048", 8192), ("ignored_window", 32768)])
def test_a_fault_that_needs_a_long_context_is_found_in_bfloat16(project, fault, context):
    model = with_a_window_of_1024(project) if fault == "ignored_window" else MINIATURE
    engine = {"max_model_len": context}
    project.matrix(model=model, env=PLANTED, engine=engine, axes=EAGER | {"fault": faults(fault)})
    (case,) = with_one_attempt(project).run().results.cases
    assert (case.status, case.effective["dtype"]) == ("wrong_output", "bfloat16")
    script, requests = shrunk(project, fault)
    assert requests == 1
    assert_shrunk_scripts_follow_the_faults(project, [script])


def test_the_oldest_vllm_meets_every_state_and_really_crashes_on_a_shared_prefix(tmp_path, small):
    """The kernel is IPEX's. It takes the crashing path only if a batch has much more work than it has threads."""
    project = on("oldest", tmp_path)
    variants = {"uncached": {"engine": NO_PREFIX_CACHE}, "cached": {}}
    project.matrix(model=small, env=QUICK | {"OMP_NUM_THREADS": 1}, axes=EAGER | {"v": variants})
    run = with_one_attempt(project).run()
    uncached, cached = run.results.cases
    assert (uncached.status, uncached.unverified, uncached.evidence["reached"]["preempted"] > 0) == (
        "supported",
        [],
        True,
    )
    assert (cached.status, cached.cause.step) == ("crashed", cache.SHARED_PREFIX)
    assert "Sliding window unsupported" in cached.cause.message
    assert project.execute(engines.engine("oldest"), run.folder / cached.reproducer).returncode == 1


@pytest.mark.parametrize("engine", ["current", V1, V2])
def test_healthy_seeds_raise_no_alarm(project, tmp_path, engine):
    """The variable TRAFFIC_SEEDS sets their number. The soak below tries many more in the same time."""
    seeds = {f"s{seed}": {"workload": {"run": "traffic", "seed": seed}} for seed in range(SEEDS)}
    if engine == "current":
        project.matrix(model=MINIATURE, env=QUICK, axes=EAGER | {"v": seeds})
    else:
        project = on_simchip(engine, tmp_path)
        project.matrix(model=MINIATURE, axes=axes("FULL", v=seeds))
    cases = with_one_attempt(project).run().results.cases
    assert [
        (case.id, case.status, case.unverified) for case in cases if case.status != "supported" or case.unverified
    ] == []
    assert len(cases) == SEEDS


@pytest.mark.parametrize("engine", ["current", V2])
def test_a_healthy_soak_passes_and_the_harness_does_not_grow(project, tmp_path, engine):
    """Each round has a new seed. The variable TRAFFIC_SOAK sets the duration."""
    if engine == "current":
        project.matrix(model=MINIATURE, env=QUICK, workload={"duration": SOAK}, axes=EAGER)
    else:
        project = on_simchip(engine, tmp_path)
        project.matrix(model=MINIATURE, workload={"duration": SOAK}, axes=axes("FULL"))
    process = project.start("-m", "matrix", "-q")
    sizes, pytest_process = [], psutil.Process(process.pid)
    while pytest_process.status() != psutil.STATUS_ZOMBIE:
        sizes.append(pytest_process.memory_info().rss)
        time.sleep(1)
    (case,) = project.finish(process).results.cases
    thirds = [min(sizes[len(sizes) * number // 4 : len(sizes) * (number + 1) // 4 - 5]) for number in (1, 2, 3)]
    print(case.evidence["soak"], "MiB in pytest's process:", [each // MIB for each in thirds])
    assert (case.status, case.unverified, case.workloads) == ("supported", [], ["text", "traffic"])
    assert thirds[-1] - thirds[0] < 32 * MIB


def test_a_soak_finds_a_leak_a_falling_rate_and_a_starved_request(project):
    grid = EAGER | {"fault": faults("leak_per_request", "slower_with_each_request", "newest_request_first")}
    project.matrix(model=MINIATURE, env=PLANTED, workload={"run": "traffic", "duration": "25s"}, axes=grid)
    run = with_one_attempt(project).run()
    leak, slower, starved = run.results.cases
    assert (leak.status, slower.cause.type, starved.cause.type) == ("leaked", "FallingRate", "Starvation")
    assert 900 < float(re.search(r"([\d,.]+) KiB for each", leak.cause.message)[1].replace(",", "")) < 1200
    assert (slower.reproducer, starved.cause.step) == (None, soak.STREAM)
    assert_scripts_follow_the_faults(project, run, [starved], fork=True)
