"""Shows a failure with vLLM alone: `python THIS_FILE`.

It exits 1 while the failure is there, 0 once it is gone, and 125 if something else goes wrong.
`run` has all that is done to the engine. The rest is copied from the code that found the failure.
"""

# Case: 'features::cudagraph_mode=FULL-compilation_mode=NONE-workload=sleep-device=cpu'
# Seen: rejected, "1 validation error for ModelConfig\n  Value error, Sleep mode is not supported on current platform. [type=value_error, input_value=ArgsKwargs((), {'model': ...nderer_num_workers': 1}), input_type=ArgsKwargs]\n    For further information visit https://errors.pydantic.dev/2.14/v/value_error"

from __future__ import annotations

import abc
import contextlib
import errno
import functools
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

ENVIRONMENT = {
    'VLLM_NO_USAGE_STATS': '1',
    'VLLM_HOST_IP': '127.0.0.1',
    'GLOO_SOCKET_IFNAME': 'lo',
    'RAY_DISABLE_FAILURE_SIGNAL_HANDLER': '1',
    'PYTHONFAULTHANDLER': '1',
    'OMP_NUM_THREADS': '1',
    'TORCHDYNAMO_DISABLE': '1',
    'VACC_PLATFORM_FILE': '/elsewhere/vacc_platform.py.txt',
    'VLLM_ENABLE_V1_MULTIPROCESSING': '0',
    'OMP_WAIT_POLICY': 'PASSIVE',
}
ARGUMENTS = {
    'dtype': 'float32',
    'enable_prefix_caching': True,
    'model': '/project/models/SmolLM2-two-layers',
    'enable_sleep_mode': True,
    'compilation_config': {'mode': 0, 'cudagraph_mode': 'FULL', 'cudagraph_capture_sizes': [1, 2, 4, 8, 24, 72]},
    'kv_cache_memory_bytes': 268435456,
    'disable_log_stats': False,
    'max_model_len': 1024,
    'max_num_batched_tokens': 256,
    'max_num_seqs': 16,
}
# A variable that is already set keeps its value.
for name, value in ENVIRONMENT.items():
    if os.environ.setdefault(name, value) != value:
        print(f'reproduce: {name} is already set, so it has another value than in the case')


def run():
    say('build')
    driver = Offline(ARGUMENTS)
    say('shutdown')
    driver.close()


# From child/activation.py of vllm-matrix.
def activated(python, env):
    programs = Path(python).parent
    prefix = programs.parent
    path = env.get("PATH", os.defpath).split(os.pathsep)
    markers = {"VIRTUAL_ENV": "pyvenv.cfg", "CONDA_PREFIX": "conda-meta"}
    variable = next((name for name, marker in markers.items() if (prefix / marker).exists()), None)
    if variable is None or (env.get(variable) == str(prefix) and str(programs) in path):
        return {**env, "PATH": os.pathsep.join(dict.fromkeys([*path, str(programs)]))}
    kept = {name: value for name, value in env.items() if (variable, name) != ("VIRTUAL_ENV", "PYTHONHOME")}
    return {**kept, variable: str(prefix), "PATH": os.pathsep.join(dict.fromkeys([str(programs), *path]))}


# From child/drivers/protocol.py of vllm-matrix.
class Driver(abc.ABC):
    can_check_requests = True
    llm: Any

    @abc.abstractmethod
    def __init__(self, arguments, ranks='busy'):
        """Build the engine. `ranks` says how much work the last data-parallel rank gets."""

    @abc.abstractmethod
    def sleep(self) -> None: ...

    @abc.abstractmethod
    def close(self):
        """Shut the engine down."""


# From script/parents.py of vllm-matrix.
class ScriptParent:
    pass


# From child/loopback.py of vllm-matrix.
_ADDRESS_OF_HOST = {"127.0.0.1": "127.0.0.1", "localhost": "127.0.0.1", "::1": "::1"}
_RENDEZVOUS = "torch.distributed.rendezvous"


def restrict_listeners():
    if os.environ.get("VLLM_HOST_IP") in _ADDRESS_OF_HOST:
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    if _RENDEZVOUS in sys.modules:
        _patch_tcp_store()
    elif (finder := SimpleNamespace(find_spec=_notice_import)) not in sys.meta_path:
        sys.meta_path.insert(0, finder)


def _notice_import(name, path=None, target=None):
    if name == _RENDEZVOUS:
        _patch_tcp_store()


@functools.cache
def _patch_tcp_store():
    store = sys.modules["torch.distributed"].TCPStore
    original = store.__init__

    def __init__(self, host_name, port, world_size=None, is_master=False, *args, **kwargs):
        needs_socket = is_master and host_name in _ADDRESS_OF_HOST and kwargs.get("master_listen_fd") is None
        if needs_socket and (listener := _listen(_ADDRESS_OF_HOST[host_name], port)):
            port = listener.getsockname()[1]
            kwargs["master_listen_fd"] = listener.detach()
        original(self, host_name, port, world_size, is_master, *args, **kwargs)

    store.__init__ = __init__


def _listen(address, port):
    try:
        return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return None


# From script/main.py of vllm-matrix.
FAILURE_IS_GONE, FAILURE_IS_THERE, CANNOT_TELL = 0, 1, 125
FINISHED = "reproduce: finished"


def say(text):
    print(f"reproduce: {text}", flush=True)


def main(run, symptoms=(), is_fatal=False, judge=None):
    if sys.argv[1:2] == ["engine"]:
        return run_as_child(run)
    with tempfile.TemporaryDirectory() as folder:
        output_file = Path(folder, "output.pickle")
        lines, returncode = supervise_child(output_file)
        for log in Path(folder).glob("*/ray/session_2*/logs/worker-*"):
            lines += log.read_text(errors="replace").splitlines()
        if judge and output_file.exists():
            return judge_output(judge, pickle.loads(output_file.read_bytes()))
    finished = returncode == 0 and FINISHED in lines
    seen = [] if is_fatal and finished else [line for line in lines if any(each in line for each in symptoms)]
    ending = "the engine finished" if finished else f"the engine ended early, with return code {returncode}"
    if seen:
        say(f"the failure is there: {ending}, and it printed {seen[0]!r}")
        return FAILURE_IS_THERE
    say("the failure is gone" if finished else f"{ending}, which is not the failure that this script shows")
    return FAILURE_IS_GONE if finished else CANNOT_TELL


def judge_output(judge, output):
    try:
        findings = judge(output)
    except Exception:
        traceback.print_exc()
        return CANNOT_TELL
    if measured := findings.judgement.get("measured"):
        say(f"measured {measured}, with the limits {findings.judgement['tolerances']}")
    if findings.wrong:
        for token in (findings.judgement.get("wrong") or {}).get("tokens", ()):
            say(f"got {token['text']!r}, and the reference's best is {token['best']!r}; the gap is {token['gap']:.3f}")
        say(f"WRONG: {findings.wrong.message}")
        say("the failure is there")
        return FAILURE_IS_THERE
    say(f"cannot tell: {findings.no_proof}" if findings.no_proof else "the failure is gone")
    return CANNOT_TELL if findings.no_proof else FAILURE_IS_GONE


def run_as_child(run):
    try:
        run()
    except Exception:
        if not sys.argv[2:]:
            raise
        traceback.print_exc()
        os._exit(1)
    print(FINISHED, flush=True)
    return 0


def supervise_child(output_file):
    command = [sys.executable, "-u", __file__, "engine", str(output_file)]
    env = {**activated(sys.executable, os.environ), "TMPDIR": str(output_file.parent)}
    streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    child = subprocess.Popen(command, bufsize=0, env=env, start_new_session=True, **streams)
    assert child.stdout
    os.set_blocking(child.stdout.fileno(), False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output, returncode = bytearray(), None
    try:
        while returncode is None:
            time.sleep(0.05)
            returncode = child.poll()
            new = child.stdout.read() or b""
            output += new
            print(new.decode(errors="replace"), end="", flush=True)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    killed = [f"killed by {each.name}" for each in signal.Signals if each == -returncode]
    return [*output.decode(errors="replace").splitlines(), *killed], returncode


# From child/drivers/offline.py of vllm-matrix.
class Offline(Driver):
    def __init__(self, arguments, ranks='busy'):
        from vllm import LLM

        self.llm = LLM(**arguments)

    def sleep(self):
        self.llm.sleep(level=1)

    def close(self):
        if core := getattr(self.llm.llm_engine, "engine_core", None):
            core.shutdown()


restrict_listeners()


if __name__ == "__main__":
    sys.exit(main(run, symptoms=["Value error, Sleep mode is not supported on current platform. [type=value_error, input_value=ArgsKwargs((), {'model': ...nderer_num_workers':"], is_fatal=True))
