"""Many devices and many machines, on the stand-in engine."""

import itertools
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.running import STAND_IN_SETTINGS, builds, trace, wait_for

pytestmark = pytest.mark.more

SERVER = """
import socket, sys
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("main_thread_only")
socketserver.startserver(socket.socket(fileno=int(sys.argv[1])), loop=False)
"""


def test_workers_and_a_second_run_never_share_a_device(project, tmp_path):
    engine = {"additional_config": {"trace": str(tmp_path / "trace"), "sleep": 0.4}}
    axes = {"device": "acme", "seed": [1, 2, 3, 4], "tensor_parallel_size": [1, 2]}
    project.matrix(**STAND_IN_SETTINGS, engine=engine, devices=project.acme(0, 0, 0, 0), axes=axes)
    first = project.start("-m", "matrix", "-n", "auto", report="first")
    second = project.start("-m", "matrix", "-n", "2", report="second")
    runs = [project.finish(first, "first"), project.finish(second, "second")]
    assert "4 workers" in runs[0].output
    assert [(run.code, {case.status for case in run.results.cases}) for run in runs] == [(0, {"supported"})] * 2
    spans = [line for line in trace(tmp_path / "trace") if "end" in line]
    assert sorted(len(span["units"].split(",")) for span in spans) == [1] * 8 + [2] * 8
    together = [(a, b) for a, b in itertools.combinations(spans, 2) if a["start"] < b["end"] and b["start"] < a["end"]]
    assert together
    assert not any(set(a["units"].split(",")) & set(b["units"].split(",")) for a, b in together)


def test_socket_workers_with_different_devices_give_one_report(project, tmp_path):
    # Each machine finds its own query on its path, and no other device's.
    devices = {
        name: block | {"query": f"{name}-smi"}
        for name in ("left", "right")
        for block in project.acme(0, name=name).values()
    }
    project.stand_in({label: {"say": "hello"} for label in "abc"}, device=["left", "right"], devices=devices)
    servers, arguments = [], []
    for name in devices:
        tool = tmp_path / name / f"{name}-smi"
        tool.parent.mkdir()
        tool.write_text(f"#!/bin/sh\ncat {tmp_path}/{name}.json\n")
        tool.chmod(0o755)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            env = project.env | {"PATH": f"{tool.parent}:{os.environ['PATH']}"}
            argv = [sys.executable, "-c", SERVER, str(listener.fileno())]
            servers.append(subprocess.Popen(argv, env=env, pass_fds=[listener.fileno()], cwd=tool.parent))
            arguments.append(f"--tx=socket=127.0.0.1:{listener.getsockname()[1]}//chdir={project.root}")
    try:
        run = project.run("--dist=load", "--matrix-require", "--device=left,right", *arguments)
    finally:
        for server in servers:
            server.kill()
            server.wait()
    assert (run.code, [case.status for case in run.results.cases]) == (0, ["supported"] * 6)
    environments = {environment.id: environment for environment in run.results.environments}
    assert len(environments) == 2
    for case in run.results.cases:
        assert environments[case.environment].devices[case.device].state == "present"
        assert "building hello" in run.log(case)


def test_a_killed_worker_costs_only_its_own_case(project, tmp_path):
    project.stand_in({"slow": {"trace": str(tmp_path / "trace"), "sleep": 600}, "next": {}, "last": {}})
    process = project.start("-m", "matrix", "-n", "1")
    wait_for(lambda: builds(tmp_path / "trace"))
    (worker,) = psutil.Process(process.pid).children()
    worker.send_signal(signal.SIGKILL)
    run = project.finish(process)
    assert (run.code, run.statuses("v")) == (1, {"slow": "not_run", "next": "supported", "last": "supported"})


def test_a_withheld_visibility_variable_does_not_reach_the_job(project):
    project.env |= {"CN_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "1"}
    project.matrix(
        axes={"device": "mlu"},
        devices=project.acme(0, 0, name="mlu"),
        call={"target": "os:getpid"},
        check={"env": {"MLU_VISIBLE_DEVICES": "1", "CN_VISIBLE_DEVICES": None, "CUDA_VISIBLE_DEVICES": None}},
    )
    (case,) = project.run().results.cases
    assert (case.status, case.cause) == ("supported", None)
