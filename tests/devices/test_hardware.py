"""On a real NVIDIA GPU: `pytest -m hardware`, with torch in pytest's interpreter."""

import contextlib
import importlib.util
import json
import os
import socket
import sys
import threading
from pathlib import Path

import pytest

from harness.child import supervised
from harness.devices import registry
from harness.devices.gate import Gate
from harness.devices.lease import lease
from harness.devices.protocol import Host
from harness.matrix import loader
from harness.matrix.schema.settings import MemoryGate
from tests.contract import real
from tests.devices.machine import GIB

pytestmark = pytest.mark.hardware

CUDA = registry.get("cuda")
HOST = Host(sys.executable, dict(os.environ))
DESCRIBE = """
import json, torch
p = torch.cuda.get_device_properties(0)
print(json.dumps([torch.cuda.device_count(), p.name, f"{p.major}.{p.minor}", p.total_memory, str(p.uuid),
                  torch.version.cuda]))
"""
ALLOCATE = """
import os, sys, time, torch
block = torch.ones(int(sys.argv[1]), dtype=torch.uint8, device="cuda")
torch.cuda.synchronize()
print(os.getpid(), flush=True)
time.sleep(600)
"""


@pytest.fixture(scope="module")
def inventory():
    if importlib.util.find_spec("torch") is None:
        pytest.skip("torch is not installed")
    inventory = CUDA.probe(HOST)
    assert inventory.state != "broken", inventory.reason
    if inventory.reason:
        pytest.skip(inventory.reason)
    return inventory


@pytest.fixture
def units(inventory):
    with lease(inventory.units, 1) as held:
        yield held.units


@pytest.fixture
def idle(units):
    (memory,) = CUDA.memory(HOST, units)
    if memory is None:
        pytest.skip("NVML does not report this GPU's memory")
    return memory


@contextlib.contextmanager
def allocation(units, count):
    """A process that holds `count` bytes. Gives its pid, and a function that ends it."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        env = {**HOST.env, **CUDA.visibility(HOST, units)}
        process, control = supervised.start([sys.executable, "-c", ALLOCATE, str(count)], env, theirs.fileno(), 2)
        theirs.close()
        ours.settimeout(180)
        try:
            yield int(ours.recv(64)), process.terminate
        finally:
            supervised.stop(control)
            process.wait()


def test_the_probe_agrees_with_torch(inventory, units):
    done = supervised.run([sys.executable, "-c", DESCRIBE], {**HOST.env, **CUDA.visibility(HOST, units)}, 180)
    assert done.returncode == 0, done.stderr
    count, name, capability, total, uuid, toolkit = json.loads(done.stdout)
    (unit,) = units
    assert (count, name, capability, toolkit) == (1, unit.name, unit.capability, inventory.toolkit)
    assert unit.key.endswith(uuid) or "MIG-" in unit.key
    # NVML's total includes what the driver reserves.
    assert unit.total_bytes is None or unit.total_bytes == pytest.approx(total, rel=0.1)


def test_the_gate_waits_on_an_allocation_and_names_its_holder(inventory, units, idle):
    gate = Gate(CUDA, HOST, inventory)
    free = idle.total_bytes - idle.used_bytes
    share = 0.8 * free / idle.total_bytes
    with allocation(units, free // 2) as (_, end):
        blocked = gate.before(units, share, MemoryGate(), 2)
        assert "is busy" in blocked.problem
        # A container may be shown no holders at all, or their ids on the host.
        for holder in blocked.memory[0].holders or ():
            assert f"pid {holder.pid}" in blocked.problem
        patient = Gate(CUDA, HOST, inventory)
        threading.Timer(3, end).start()
        assert patient.before(units, share, MemoryGate(), 60).problem is None
    if not blocked.memory[0].holders:
        pytest.skip("the gate waited, but NVML shows no holders here")
    assert max(holder.used_bytes or 0 for holder in blocked.memory[0].holders) >= free // 2


def test_a_leak_is_blamed_on_its_case_alone(inventory, units, idle):
    gate = Gate(CUDA, HOST, inventory)
    assert gate.before(units, 0.1, MemoryGate(), 60).problem is None
    with allocation(units, GIB) as (pid, _):
        assert "did not come back" in gate.after(units, MemoryGate(), 2, [pid]).problem
        assert gate.before(units, 0.1, MemoryGate(), 2).problem is None
        assert gate.after(units, MemoryGate(), 2, []).problem is None


def test_replays_of_real_graphs_are_heard_however_they_are_held(units):
    script = Path(__file__).with_name("replay_on_cuda.py")
    env = {**HOST.env, **CUDA.visibility(HOST, units), "PYTHONPATH": str(script.parents[2])}
    done = supervised.run([sys.executable, str(script)], env, 180)
    assert done.returncode == 0, done.stderr
    ways, drafter, replays, on_the_gpu = json.loads(done.stdout)
    assert (ways, drafter) == (["piecewise", "eager", "full"], ["full"])
    assert (replays, on_the_gpu) == ({"full": 1, "piecewise": 2}, 4)


@pytest.mark.parametrize(
    ("statement", "is_safe"),
    [
        ("pynvml.nvmlInit()", True),
        ("import os; os.environ['PYTORCH_NVML_BASED_CUDA_CHECK'] = '1'; assert torch.cuda.is_available()", True),
        ("assert torch.cuda.is_available()", False),  # This initialises the driver, and torch does not note it.
        ("ctypes.CDLL('libcuda.so.1').cuInit(0)", False),
        ("torch.cuda.init()", False),
    ],
)
def test_a_fork_is_called_safe_exactly_if_it_can_use_the_gpu(units, statement, is_safe):
    script = Path(__file__).with_name("fork_on_cuda.py")
    env = {**HOST.env, **CUDA.visibility(HOST, units), "PYTHONPATH": str(script.parents[2])}
    done = supervised.run([sys.executable, str(script), statement], env, 180)
    print(done.stdout, done.stderr)
    opened, unsafe, works = json.loads(done.stdout)
    assert ("/dev/nvidiactl" in opened, unsafe is None, works) == (True, is_safe, is_safe)


@pytest.fixture
def sglang(inventory, project):
    """SGLang as pytest's interpreter has it, with a copy of the pool's file that a test may change."""
    specs = {name: importlib.util.find_spec(name) for name in ("sglang", "mooncake")}
    if missing := [name for name, spec in specs.items() if spec is None]:
        pytest.skip(f"{missing[0]} is not installed")
    site, folder = Path(specs["sglang"].origin).parents[1], project.root / "site"
    project.env["PYTHONPATH"] = str(folder)
    file = real.copy_for_editing(site, real.MOONCAKE_POOL_FILE, folder)
    return real.Installed(loader.shipped() / "mooncake_pool.yaml", sys.executable, file)


def test_a_tensor_is_allocated_from_the_mooncake_pool(project, sglang):
    (case,) = sglang.run(project, labels=["real_nvlink"]).results.cases
    assert (case.status, case.contract) == ("supported", False)


def test_a_pool_without_the_mooncake_allocator_is_caught(project, sglang):
    sglang.file.write_text(sglang.file.read_text().replace("MemPool(allocator.allocator())", "MemPool()"))
    (case,) = sglang.run(project, labels=["real_nvlink"]).results.cases
    assert (case.status, case.cause.message) == ("wrong_output", "cuda_error_for_handle is 1, and should be 0")
