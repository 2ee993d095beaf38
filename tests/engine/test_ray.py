"""Real vLLM with its workers in Ray, on the simulated accelerator: vLLM's CPU platform refuses Ray."""

import contextlib
import ipaddress
import os
import select
import socket
from pathlib import Path

import psutil
import pytest

from harness.child import supervised
from tests.engine.conftest import ONLY_TEXT, faults
from tests.engine.reproducing import assert_scripts_follow_the_faults
from tests.engine.test_graphs import axes, on_simchip, ways
from tests.running import TESTS, alive, wait_for

pytestmark = [pytest.mark.engine, pytest.mark.slow]
V1, V2 = "simchip-v1-ray", "simchip-ray"
RAY = {"distributed_executor_backend": "ray"}
PLANTED = {"PYTHONPATH": str(TESTS / "planted_ray")}
RAY_SERVICES = {"NodeInfoGcsService", "NodeManagerService", "CoreWorkerService"}
OWN_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": 1}
"""For the engine's core, which is then what joins Ray."""


def test_ray_is_read_back_joins_no_cluster_and_leaves_no_file(tmp_path, small):
    project = on_simchip(V2, tmp_path)
    temporary, home = tmp_path / "tmp", tmp_path / "home"
    temporary.mkdir()
    home.mkdir()
    # If vLLM has no notes on the model's class yet, it inspects it with `python -m`, which reads the working folder.
    project.matrix(model=small, stage="config", axes=axes("NONE"))
    project.env["VLLM_CACHE_ROOT"] = str(tmp_path / "vllm-cache")
    assert project.run(report="first").code == 0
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
    code = f"from harness.child.ray_cluster import head; head({str(folder)!r}, 'HPU', 1, {theirs})"
    process, control = supervised.start([str(project.python), "-c", code], env, 1, 2, [theirs])
    os.close(theirs)
    try:
        with os.fdopen(answer) as stream:
            access["RAY_ADDRESS"] = stream.readline().strip()
        project.matrix(model=small, engine=RAY, env=access | OWN_PROCESS, axes=axes("NONE") | ONLY_TEXT)
        (case,) = project.run("--matrix-strict").results.cases
    finally:
        supervised.stop(control)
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
    assert_scripts_follow_the_faults(project, run, engine=V1)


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
    project.matrix(model=small, engine=RAY, env=PLANTED, axes=axes("NONE", fault=faults("becomes_mp")) | ONLY_TEXT)
    run = project.run()
    (case,) = run.results.cases
    assert (case.status, case.fallbacks) == ("fallback", ["distributed_executor_backend: ray -> mp"])
    assert_scripts_follow_the_faults(project, run, engine=V1)


@contextlib.contextmanager
def paused_engine(project, small, engine, env):
    """Runs a case until a worker has loaded its model. Yields the case's processes, and then kills pytest."""
    pid_file = project.root / "worker"
    hangs = faults("hangs", pid_file=str(pid_file))
    project.matrix(model=small, engine=engine, env=PLANTED | env, axes=axes("NONE", v=hangs))
    with project.start("-m", "matrix") as process:
        try:
            wait_for(lambda: process.poll() is not None or (pid_file.exists() and pid_file.read_text()), 300)
            assert process.poll() is None, process.stdout.read()
            started = [each for each in psutil.Process(process.pid).children(recursive=True) if alive(each.pid)]
            assert int(pid_file.read_text()) in {each.pid for each in started}
            yield started
        finally:
            process.kill()
    wait_for(lambda: not any(alive(each.pid) for each in started), 20)


def listening(processes):
    """The host and port of each TCP socket on which these processes listen."""
    pids = {each.pid for each in processes}
    sockets = [each.laddr for each in psutil.net_connections() if each.pid in pids and each.status == "LISTEN"]
    return {(address.ip.removeprefix("::ffff:"), address.port) for address in sockets}


def beyond_loopback(processes):
    addresses = listening(processes)
    assert addresses
    return [(host, port) for host, port in addresses if not ipaddress.ip_address(host).is_loopback]


def ray_calls_that_succeed(project, processes, token):
    """Tries a harmless call of each of Ray's services on every port that these processes have on 127.0.0.1."""
    ports = [port for host, port in listening(processes) if host == "127.0.0.1"]
    done = project.execute(project.python, TESTS / "planted_ray/call_ray.py", *ports, TOKEN_TO_SEND=token)
    assert done.returncode == 0
    return set(done.stdout.split()) & RAY_SERVICES


def test_ray_needs_its_token_keeps_to_loopback_and_ends_with_a_killed_pytest(tmp_path, small):
    project = on_simchip(V1, tmp_path)
    project.env["RAY_AUTH_MODE"] = "disabled"  # As a user may have it for a cluster of their own.
    with paused_engine(project, small, RAY, {}) as started:
        commands = {each: " ".join(each.cmdline()) for each in started}
        (gcs,) = (each for each in started if each.name() == "gcs_server")
        (raylet,) = (each for each in started if each.name() == "raylet")
        assert not any("dashboard/dashboard.py" in command for command in commands.values())
        # The head is a Ray driver, and so has the same service as a worker.
        servers = [gcs, raylet, gcs.parent()]
        assert ray_calls_that_succeed(project, servers, token="") == set()
        assert ray_calls_that_succeed(project, servers, token="0" * 64) == set()
        token_file = Path(gcs.environ()["RAY_AUTH_TOKEN_PATH"])
        assert ray_calls_that_succeed(project, servers, token=token_file.read_text()) == RAY_SERVICES
        # Ray's Unix sockets need no token, and lie below the same folder.
        assert [path.stat().st_mode & 0o077 for path in (token_file, token_file.parent)] == [0, 0]
        assert not any(token_file.read_text() in command for command in commands.values())
        assert beyond_loopback(started) == []


@pytest.mark.parametrize(
    ("engine", "env"),
    [
        (RAY | {"pipeline_parallel_size": 2}, OWN_PROCESS),
        ({"pipeline_parallel_size": 2}, OWN_PROCESS),
        ({"data_parallel_size": 2}, OWN_PROCESS | {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}),
    ],
    ids=["ray", "multiprocess", "data_parallel"],
)
def test_no_process_of_a_parallel_engine_listens_beyond_loopback(tmp_path, small, engine, env):
    with paused_engine(on_simchip(V1, tmp_path), small, engine, env) as started:
        assert beyond_loopback(started) == []
