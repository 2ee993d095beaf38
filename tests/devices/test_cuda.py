"""The real pynvml module, over a stand-in for the driver's library."""

import ctypes.util
import shutil
import subprocess

import pynvml
import pytest

from harness.devices import registry
from harness.devices.gate import Gate
from harness.devices.protocol import Holder, Memory
from harness.matrix.schema.settings import MemoryGate
from tests.devices.machine import GIB, STAND_INS, TOTAL, ids

A, B, C = "GPU-aa11-0000", "GPU-bb22-0000", "GPU-bb33-0000"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("the stand-in driver needs a C compiler")
    folder = tmp_path_factory.mktemp("nvml")
    source = STAND_INS / "libnvidia_ml.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)
    return folder


@pytest.fixture
def nvml(machine, library):
    def install(*units, init=0):
        machine.env.update(
            LD_LIBRARY_PATH=str(library), STAND_IN_NVML_INIT=str(init), STAND_IN_NVML_UNITS="\n".join(units)
        )

    return install


def gpu(uuid, *, parent=-1, handle=0, memory=0, total=TOTAL, used=GIB, pid=0, held=0):
    return f"{uuid} {parent} {handle} {memory} {total} {used} {pid} {held}"


@pytest.mark.skipif(ctypes.util.find_library("nvidia-ml") is not None, reason="this machine has the real library")
def test_absent_without_the_library(machine):
    inventory = machine.probe("cuda")
    assert (inventory.state, inventory.reason) == (
        "absent",
        "there is no NVIDIA driver (NVML Shared Library Not Found)",
    )


def test_a_driver_that_is_not_loaded_is_broken_only_beside_a_card(machine, nvml):
    nvml(init=pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
    assert machine.probe("cuda").state == "absent"
    machine.card("10de", "030200")
    inventory = machine.probe("cuda")
    assert inventory.state == "broken"
    assert "0000:c1:00.0" in inventory.reason
    assert "Driver Not Loaded" in inventory.reason


def test_present(machine, nvml):
    nvml(gpu(A), gpu(B))
    machine.torch("cuda", [0, 0])
    inventory = machine.probe("cuda")
    assert (inventory.state, inventory.driver, inventory.toolkit) == ("present", "580.65.06", "12.3")
    assert [(u.id, u.key, u.name, u.capability, u.total_bytes) for u in inventory.units] == [
        ("0", f"cuda:{A}", "NVIDIA H100", "9.0", TOTAL),
        ("1", f"cuda:{B}", "NVIDIA H100", "9.0", TOTAL),
    ]


def test_busy_on_the_very_gpu_that_the_engine_gets(machine, nvml):
    nvml(gpu(A), gpu(B, used=60 * GIB, pid=4242, held=59 * GIB))
    device, host = registry.get("cuda"), machine.host(CUDA_VISIBLE_DEVICES=B)
    inventory = device.probe(host)
    assert device.visibility(host, inventory.units) == {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    verdict = Gate(device, host, inventory).before(inventory.units, 0.45, MemoryGate(), 0)
    assert verdict.memory == (Memory(TOTAL, 60 * GIB, (Holder(4242, None, 59 * GIB),)),)
    assert "cuda:1 is busy: 60.0 GiB of 64.0 GiB used, held by pid 4242" in verdict.problem


def test_a_holder_of_an_unknown_amount(machine, nvml):
    nvml(gpu(A, pid=7, held=2**64 - 1))
    assert machine.memory("cuda", machine.probe("cuda").units)[0].holders == (Holder(7, None, None),)


@pytest.mark.parametrize(
    ("init", "reason"),
    [(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "version mismatch"), ("hang", "did not answer in 1 s")],
)
def test_broken(machine, nvml, init, reason):
    nvml(gpu(A), init=init)
    inventory = machine.probe("cuda", VLLM_MATRIX_PROBE_TIMEOUT="1" if init == "hang" else "")
    assert inventory.state == "broken"
    assert reason in inventory.reason


def test_a_torch_that_cannot_use_the_driver_is_broken(machine, nvml):
    nvml(gpu(A))
    machine.torch("cuda", [0], warning="The NVIDIA driver on your system is too old")
    inventory = machine.probe("cuda")
    assert inventory.state == "broken"
    assert "found 1 x NVIDIA H100, but torch sees none: The NVIDIA driver on your system is too old" in inventory.reason


def test_another_vendors_torch_is_noted(machine, nvml):
    nvml(gpu(A))
    machine.torch("rocm", [0])
    inventory = machine.probe("cuda")
    assert inventory.state == "present"
    assert "is not built for cuda" in inventory.reason


def test_a_lost_gpu_breaks_only_those_who_see_it(machine, nvml):
    nvml(gpu(A, handle=pynvml.NVML_ERROR_GPU_IS_LOST), gpu(B))
    assert machine.probe("cuda").reason == "cuda:0 fails: GPU is lost"
    assert ids(machine.probe("cuda", CUDA_VISIBLE_DEVICES="1")) == [B]


def test_a_gpu_that_is_denied_to_us_is_left_out(machine, nvml):
    nvml(gpu(A, handle=pynvml.NVML_ERROR_NO_PERMISSION), gpu(B))
    assert ids(machine.probe("cuda")) == [B]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("2, 0", ["2", "0"]),
        ("1,-1,0", ["1"]),
        (f"{C},GPU-aa", ["2", "0"]),
        ("GPU-bb", []),
        ("1,1", []),
        ("", []),
        ("3", []),
    ],
)
def test_visibility(machine, nvml, listed, expected):
    nvml(gpu(A), gpu(B), gpu(C))
    inventory = machine.probe("cuda", CUDA_VISIBLE_DEVICES=listed)
    assert ids(inventory) == expected
    if not expected:
        assert inventory.state == "absent"
        assert f"CUDA_VISIBLE_DEVICES={listed!r}" in inventory.reason


def test_mig_slices_are_units_with_their_own_memory(machine, nvml):
    nvml(
        gpu(A, memory=pynvml.NVML_ERROR_NO_PERMISSION),
        gpu(B),
        gpu("MIG-1111", parent=0, total=10 * GIB, used=0),
        gpu("MIG-2222", parent=0, total=10 * GIB, used=3 * GIB),
    )
    assert ids(machine.probe("cuda")) == ["MIG-1111", "MIG-2222", B]
    units = machine.probe("cuda", CUDA_VISIBLE_DEVICES="MIG-2222").units
    assert registry.get("cuda").visibility(machine.host(), units)["CUDA_VISIBLE_DEVICES"] == "MIG-2222"
    assert machine.memory("cuda", units) == [Memory(10 * GIB, 3 * GIB, ())]


def test_memory_that_is_shared_with_the_host_is_unknown(machine, nvml):
    nvml(gpu(A, memory=pynvml.NVML_ERROR_NOT_SUPPORTED), gpu(B, total=0, used=0))
    inventory = machine.probe("cuda")
    assert inventory.state == "present"
    assert machine.memory("cuda", inventory.units) == [None, None]


def test_memory_is_unknown_once_the_driver_fails(machine, nvml):
    nvml(gpu(A))
    machine.torch("cuda", [0])
    units = machine.probe("cuda").units
    nvml(gpu(A), init=pynvml.NVML_ERROR_UNKNOWN)
    assert machine.memory("cuda", units) == [None]
