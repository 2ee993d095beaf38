"""Real `vllm serve`. The shipped `features` matrix has each workload on a healthy one."""

import contextlib
import http.client
import signal
import stat
from pathlib import Path

import psutil
import pytest

from harness.workloads.serving import requests as serving
from harness.workloads.text import plan as text_plan
from tests.engine.conftest import NO_PREFIX_CACHE, PLANTED, QUICK, faults, on
from tests.engine.reproducing import assert_scripts_follow_the_faults
from tests.running import alive, wait_for

pytestmark = [pytest.mark.engine, pytest.mark.slow]
SERVED = {"device": "cpu", "compilation_mode": "NONE", "entrypoint": "server"}
CHECK = """
import multiprocessing

def lists(client):
    assert len(client.models.list().data) == 1
    (server,) = multiprocessing.active_children()
    assert type(server).__name__ == "ForkProcess"
"""


@pytest.mark.parametrize("engine", ["current", "oldest"])
def test_it_is_forked_read_back_and_judged_and_a_check_gets_its_client(tmp_path, small, engine):
    project = on(engine, tmp_path)
    (tmp_path / "matrices/own.py").write_text(CHECK)
    arguments = NO_PREFIX_CACHE if engine == "oldest" else {}
    project.matrix(
        model=small, env=QUICK, engine=arguments, checks="own.py:lists", axes=SERVED | {"cudagraph_mode": "FULL"}
    )
    (case,) = project.run().results.cases
    assert (case.status, case.fallbacks) == ("fallback", ["cudagraph_mode: FULL -> NONE"])
    assert (case.workloads, case.unverified) == (["text", "traffic", "serving", "checks"], [])


def test_faults_behind_it_get_their_status(project, small):
    expected = {
        "refusal": ("rejected", "ValueError", None),
        "exception": ("crashed", "ValueError", text_plan.FIRST),
        "ignored_abort": ("wrong_output", "WrongOutput", serving.ABORT),
        "nan": ("crashed", "ServerFailed", text_plan.FIRST),
    }
    project.matrix(model=small, env=PLANTED, axes=SERVED | {"workload": "text", "fault": faults(*expected, step=5)})
    run = project.run("--matrix-isolate")
    cases = run.by("fault")
    assert {name: (case.status, case.cause.type, case.cause.step) for name, case in cases.items()} == expected
    assert_scripts_follow_the_faults(project, run, [cases["ignored_abort"], cases["exception"]])


def test_only_its_own_user_can_reach_the_server_and_a_killed_run_leaves_none(project, small, tmp_path):
    pids = tmp_path / "pids"
    project.matrix(model=small, env=PLANTED, axes=SERVED | {"fault": faults("hang", file=str(pids))})
    process = project.start("-m", "matrix")
    wait_for(pids.exists, seconds=300)
    started = psutil.Process(process.pid).children(recursive=True)
    sockets = [each for child in started for each in child.net_connections("all")]
    (path,) = {Path(each.laddr) for each in sockets if str(each.laddr).endswith("server.sock")}
    folder_mode = stat.S_IMODE(path.parent.stat().st_mode)
    # torch.distributed listens on ports of its own, which do not speak HTTP.
    ports = {each.laddr.port for each in sockets if each.status == "LISTEN" and each.laddr.ip == "127.0.0.1"}
    has_http_port = any(map(answers_http, ports))
    process.send_signal(signal.SIGKILL)
    project.finish(process)
    wait_for(lambda: not any(alive(child.pid) for child in started), seconds=30)
    assert (folder_mode, has_http_port) == (0o700, False)


def answers_http(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=2)) as connection:
        try:
            connection.request("GET", "/health")
            return bool(connection.getresponse())
        except (OSError, http.client.HTTPException):
            return False
