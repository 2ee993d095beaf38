"""Real vLLM with its workers in Ray, on the simulated accelerator: vLLM's CPU platform refuses Ray."""

import ipaddress
import os
import select
import socket

import psutil
import pytest

from harness.child import keeper
from tests.engine.conftest import faults
from tests.engine.test_graphs import axes, on_simchip, ways
from tests.running import TESTS, alive, wait_for

pytestmark = [pytest.mark.engine, pytest.mark.slow]
V1, V2 = "simchip-v1-ray", "simchip-ray"
RAY = {"distributed_executor_backend": "ray"}
PLANTED = {"PYTHONPATH": str(TESTS / "planted_ray")}
OWN_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": 1}
"""For the engine's core, which is then what joins Ray."""


def test_ray_is_read_back_joins_no_cluster_and_leaves_no_file(tmp_path, small):
    project = on_simchip(V2, tmp_path)
    temporary, home = tmp_path / "tmp", tmp_path / "home"
    temporary.mkdir()
    home.mkdir()
    (tmp_path / "vllm.py").write_text("raise ImportError('a worker took its vLLM from the working folder')")
    project.matrix(model=small, engine=RAY, axes=axes("FULL"))
    with socket.create_server(("127.0.0.1", 0)) as cluster:
        address = f"127.0.0.1:{cluster.getsockname()[1]}"
        project.env |= {"RAY_ADDRESS": address, "RAY_TMPDIR": str(temporary), "HOME": str(home)}
        run = project.run("--matrix-strict")
        assert not select.select([cluster], [], [], 0)[0]
    (case,) = run.results.cases
    assert (run.code, case.status, case.effective["distributed_executor_backend"]) == (0, "supported", "ray")
    assert ways(case)["decode"] == {"full"}
    assert [*temporary.iterdir(), *home.glob(".ray")] == []


def test_a_matrix_may_name_a_cluster_that_has_never_seen_the_worker_extension(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    access = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": os.urandom(32).hex()}
    env = {**project.env, **access, "GLOO_SOCKET_IFNAME": "lo", "VLLM_HOST_IP": "127.0.0.1"}
    folder = tmp_path / "cluster"
    folder.mkdir()
    answer, theirs = os.pipe()
    code = f"from harness.child.local_ray import head; head({str(folder)!r}, 'HPU', 1, {theirs})"
    process, lifeline = keeper.start([str(project.python), "-c", code], env, 1, 2, [theirs])
    os.close(theirs)
    try:
        with os.fdopen(answer) as stream:
            access["RAY_ADDRESS"] = stream.readline().strip()
        project.matrix(model=small, engine=RAY, env=access | OWN_PROCESS, axes=axes("NONE"))
        (case,) = project.run("--matrix-strict").results.cases
    finally:
        keeper.release(lifeline)
        process.wait()
    assert (case.status, case.effective["distributed_executor_backend"]) == ("supported", "ray")
    assert any("SimchipWorker" in log.read_text() for log in folder.glob("session_2*/logs/worker-*"))


@pytest.mark.parametrize(
    ("fault", "env", "expected"),
    [
        (
            "refuses",
            OWN_PROCESS | {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"},
            ("rejected", "NotImplementedError", "planted: this worker refuses"),
        ),
        ("raises", {}, ("crashed", "IndexError", "planted: this step fails")),
    ],
    ids=["refuses", "raises"],
)
def test_a_workers_own_error_is_the_cause(tmp_path, small, fault, env, expected):
    project = on_simchip(V1, tmp_path)
    project.matrix(model=small, engine=RAY, env=PLANTED | env, axes=axes("NONE", fault=faults(fault)))
    run = project.run("--matrix-isolate")
    (case,) = run.results.cases
    assert (case.status, case.cause.type, case.cause.message) == expected
    assert case.cause.message in run.log(case)
    assert "planted_ray_faults.py" in case.cause.traceback


def test_two_ranks_each_get_a_unit(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    project.matrix(model=small, engine=RAY, env=OWN_PROCESS, axes=axes("NONE", pipeline_parallel_size=2))
    (case,) = project.run("--matrix-strict").results.cases
    assert (case.status, case.effective["distributed_executor_backend"]) == ("supported", "ray")
    assert (case.evidence["workers"], [use.unit for use in case.memory]) == (2, ["0", "1"])


def test_vllms_cpu_platform_refuses_ray(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    project.matrix(model=small, engine=RAY, env={"VLLM_PLUGINS": ""}, axes={"device": "cpu"})
    (case,) = project.run().results.cases
    assert (case.status, case.cause.message) == ("rejected", "current platform cpu does not support ray.")


def test_a_platform_that_turns_ray_into_mp_falls_back(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    project.matrix(model=small, engine=RAY, env=PLANTED, axes=axes("NONE", fault=faults("becomes_mp")))
    (case,) = project.run().results.cases
    assert (case.status, case.fallbacks) == ("fallback", ["distributed_executor_backend: ray -> mp"])


def test_ray_keeps_to_loopback_and_ends_with_a_killed_pytest(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    pid_file = tmp_path / "worker"
    project.matrix(model=small, engine=RAY, env=PLANTED, axes=axes("NONE", v=faults("hangs", pid_file=str(pid_file))))
    with project.start("-m", "matrix") as process:
        try:
            worker = int(wait_for(lambda: pid_file.exists() and pid_file.read_text(), 300))
            started = psutil.Process(process.pid).children(recursive=True)
            commands = " ".join(word for each in started if alive(each.pid) for word in each.cmdline()[:3])
            # The worker also has torch's store, which listens on every interface.
            others = {each.pid for each in started} - {worker}
            listening = [each for each in psutil.net_connections() if each.pid in others and each.status == "LISTEN"]
        finally:
            process.kill()
    assert worker in {each.pid for each in started}
    assert ("gcs_server" in commands, "raylet" in commands, "dashboard.py" in commands) == (True, True, False)
    hosts = {each.laddr.ip.removeprefix("::ffff:") for each in listening}
    assert {ipaddress.ip_address(host).is_loopback for host in hosts} == {True}
    wait_for(lambda: not any(alive(each.pid) for each in started), 20)
