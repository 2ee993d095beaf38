"""Pairs of real vLLM engines with real KV connectors, and offloading: healthy, and with planted faults."""

import ipaddress
import socket
from pathlib import Path

import psutil
import pytest

from tests.engine.conftest import EAGER, QUICK, faults_by_variable, on, with_one_attempt
from tests.engine.reproducing import assert_scripts_follow_the_faults
from tests.engine.test_graphs import V2, axes, on_simchip, ways
from tests.running import TESTS, alive, wait_for

pytestmark = [pytest.mark.engine, pytest.mark.slow]
PLANTED = {**QUICK, "PYTHONPATH": str(TESTS / "planted_transfers")}
COMMON = {"model": "miniature:LlamaForCausalLM", "workload": {"run": "kv_transfer"}}


def roles(connector, prefill=None, decode=None):
    def engine(role, more):
        transfer = {
            "kv_connector": connector,
            "kv_role": role,
            "kv_connector_extra_config": {"mooncake_protocol": "tcp"},
        }
        return {"engine": {"kv_transfer_config": transfer, **(more or {})}}

    return {"roles": {"prefill": engine("kv_producer", prefill), "decode": engine("kv_consumer", decode)}}


NIXL, MOONCAKE = roles("NixlConnector"), roles("MooncakeConnector")


@pytest.fixture
def project(tmp_path):
    return with_one_attempt(on("connectors", tmp_path))


def verdicts(run, axis):
    return {name: (case.status, case.cause and case.cause.message[:200]) for name, case in run.by(axis).items()}


def test_pairs_move_the_cache_under_the_default_workloads_and_through_two_servers(project):
    variants = {"mooncake": MOONCAKE, "servers": NIXL | {"entrypoint": "server", "workload": {"run": "text"}}}
    project.matrix(model=COMMON["model"], env=QUICK, axes=EAGER | {"pair": variants})
    run = project.run()
    assert verdicts(run, "pair") == dict.fromkeys(variants, ("supported", None))
    for case in run.results.cases:
        assert case.evidence["kv_tokens"]["loaded"] > 5 * case.evidence["kv_tokens"]["computed"] > 0


def test_roles_may_differ_in_block_size_and_graph_mode(tmp_path):
    project = with_one_attempt(on_simchip("simchip-connectors", tmp_path))
    prefill = {"block_size": 16, "compilation_config": {"cudagraph_mode": "NONE"}}
    variants = {"same": MOONCAKE, "different": roles("NixlConnector", prefill, {"block_size": 32})}
    project.matrix(**COMMON, env=QUICK, axes=axes("FULL", pair=variants))
    run = project.run("--matrix-strict")
    assert verdicts(run, "pair") == dict.fromkeys(variants, ("supported", None))
    for case, of_prefill in zip(run.results.cases, ("FULL", "NONE"), strict=True):
        assert (case.unverified, ways(case)["decode"], len(case.memory)) == ([], {"full"}, 2)
        assert case.evidence["prefill_engine"]["effective"]["cudagraph_mode"] == of_prefill


def test_a_cache_that_arrives_wrong_is_found_and_its_script_starts_both_engines(project):
    variants = {name: NIXL | each for name, each in faults_by_variable("shifted_block", "lost_partial_block").items()}
    variants["done_too_early"] = MOONCAKE | faults_by_variable("done_too_early")["done_too_early"]
    project.matrix(**COMMON, env=PLANTED, axes=EAGER | {"fault": variants})
    run = project.run()
    assert run.statuses("fault") == dict.fromkeys(variants, "wrong_output")
    assert_scripts_follow_the_faults(project, run, run.results.cases[:1], "connectors")


def test_a_silent_recompute_and_blocks_that_stay_held_are_found(project):
    planted = faults_by_variable("silent_recompute", "blocks_kept_after_an_abort")
    project.matrix(**COMMON, **NIXL, env=PLANTED, axes=EAGER | {"fault": planted})
    recompute, held = project.run().results.cases
    assert (recompute.status, recompute.fallbacks) == ("fallback", ["kv_load: True -> False"])
    assert recompute.evidence["kv_tokens"]["loaded"] == 0
    assert (held.status, held.cause.type) == ("wrong_output", "BlocksNotFreed")
    assert held.cause.message.startswith("after an abort: the prefill engine still holds")


def processes_of(project):
    """Every process that a run of this project has started, found by a variable that they all inherit."""
    found = [each for each in psutil.process_iter(["environ"]) if each.info["environ"] and alive(each.pid)]
    return [each for each in found if each.info["environ"].get("VLLM_MATRIX_CACHE") == project.env["VLLM_MATRIX_CACHE"]]


def test_an_engine_that_is_killed_in_a_transfer_is_named_and_leaves_nothing(project):
    planted = faults_by_variable("prefill_killed", "decode_killed")
    project.matrix(**COMMON, **NIXL, env=PLANTED, timeouts={"generate": 90}, axes=EAGER | {"fault": planted})
    for fault, case in project.run().by("fault").items():
        assert (case.status, case.cause.type) == ("crashed", "SIGKILL")
        assert case.cause.message.endswith(f"(in the {fault.removesuffix('_killed')} engine)")
    assert processes_of(project) == []


def is_reachable_from_outside(address):
    """Whether a listener of ours answers on an address of this machine other than loopback."""
    if not ipaddress.ip_address(address.ip).is_unspecified:
        return not ipaddress.ip_address(address.ip).is_loopback
    own = [each.address for group in psutil.net_if_addrs().values() for each in group if each.family == socket.AF_INET]
    outer = [each for each in own if not ipaddress.ip_address(each).is_loopback]
    if not outer:
        pytest.skip("this machine has only loopback")
    with socket.socket() as client:
        return client.connect_ex((outer[0], address.port)) == 0


def test_two_pairs_listen_only_on_loopback_and_end_with_pytest(project, tmp_path):
    markers = tmp_path / "markers"
    markers.mkdir()
    env = PLANTED | {"PLANTED_FAULT": "paused", "PLANTED_MARKERS": str(markers)}
    project.matrix(**COMMON, env=env, axes=EAGER | {"pair": {"nixl": NIXL, "mooncake": MOONCAKE}})
    runs = [project.start("-m", "matrix", "-k", name, report=name) for name in ("nixl", "mooncake")]
    try:
        wait_for(lambda: len(list(markers.iterdir())) == 2, 400)
        processes = processes_of(project)
        connections = [each for process in processes for each in process.net_connections("tcp")]
        listeners = {each.laddr for each in connections if each.status == psutil.CONN_LISTEN}
        assert len(listeners) >= 6
        assert [each for each in listeners if is_reachable_from_outside(each)] == []
        mapped = {each.path for process in processes for each in process.memory_maps()}
    finally:
        for run in runs:
            run.kill()
            run.communicate()
    wait_for(lambda: not processes_of(project), 30)
    still = {each.laddr for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN}
    assert not listeners & still
    assert [path for path in mapped if path.startswith("/dev/shm/") and Path(path).exists()] == []


def test_offloaded_blocks_are_loaded_and_a_stale_one_is_found(tmp_path):
    project = with_one_attempt(on_simchip(V2, tmp_path))
    planted = faults_by_variable("none", "stale_offloaded_block")
    settings = COMMON | {"engine": {"kv_offloading_size": 0.25}, "workload": {"run": "kv_offload"}}
    project.matrix(**settings, env=PLANTED, axes=axes("FULL", fault=planted))
    healthy, stale = project.run().results.cases
    assert (healthy.status, healthy.unverified, stale.status) == ("supported", [], "wrong_output")
    assert healthy.evidence["kv_tokens"]["loaded"] == 6 * healthy.effective["block_size"]


def test_a_connector_whose_package_is_missing_is_skipped_with_its_name(tmp_path):
    project = on("current", tmp_path)
    project.matrix(**COMMON, axes=EAGER | {"pair": {"nixl": NIXL, "mooncake": MOONCAKE}})
    for name, case in project.run().by("pair").items():
        assert (case.status, f"needs the package {name}," in case.reason) == ("skipped", True)
