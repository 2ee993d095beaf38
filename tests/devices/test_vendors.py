"""Each built-in device but cuda, against stand-ins for its vendor's tools and modules."""

import psutil
import pytest

from harness.devices import registry
from harness.devices.gate import Gate
from harness.devices.protocol import Holder, Memory
from harness.matrix.schema.matrix_file import DeviceDeclaration
from harness.matrix.schema.settings import MemoryGate
from harness.matrix.vocabulary import DEVICES
from harness.run.planning.plan import with_variables
from tests.devices.machine import GIB, MIB, OBEYED, TORCH, TOTAL, ids

NPU_MAPPING = """\
\tNPU ID     Chip ID    Chip Logic ID    Chip Name
\t4          0          0                Ascend 910B3
\t4          1          -                Mcu
\t6          0          1                Ascend 910B3
\t6          1          -                Mcu
"""
NPU_910B = """\
+------------------------------------------------------------------------------------------------+
| npu-smi 25.2.1                   Version: 25.2.1                                               |
+---------------------------+---------------+----------------------------------------------------+
| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
+===========================+===============+====================================================+
| 4     910B3               | OK            | 91.0        40                0    / 0             |
| 0                         | 0000:C1:00.0  | 0           0    / 0          1024 / 65536         |
+===========================+===============+====================================================+
| 6     910B3               | OK            | 95.0        41                0    / 0             |
| 0                         | 0000:C2:00.0  | 12          0    / 0          61440/ 65536         |
+===========================+===============+====================================================+
+---------------------------+---------------+----------------------------------------------------+
| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |
+===========================+===============+====================================================+
| No running processes found in NPU 4                                                            |
+===========================+===============+====================================================+
| 6       0                 | 4242          | python3                  | 60416                   |
+===========================+===============+====================================================+
"""
NPU_TWO_CHIPS_MAPPING = "NPU ID  Chip ID  Chip Logic ID  Chip Phy-ID  Chip Name\n2 0 0 4 Ascend\n2 1 1 5 Ascend\n"
NPU_A3 = """\
| 2     Ascend910           | OK            | 165.3       36                0    / 0             |
| 0     4                   | 0000:9D:00.0  | 0           0    / 0          3000 / 65536         |
+------------------------------------------------------------------------------------------------+
| 2     Ascend910           | OK            | -           36                0    / 0             |
| 1     5                   | 0000:9F:00.0  | 0           0    / 0          20000/ 65536         |
| NPU     Chip   | Process id    | Process name   | Process memory(MB)    | Process id in container |
| 2       1      | 999970        |                | 17000                 | 1032417                 |
"""
NPU_310P = """\
| 2       310P3                 | OK              | NA           50                0     / 0             |
| 0       0                     | 0000:01:00.0    | 0            3000 / 65536                            |
| 2       310P3                 | OK              | NA           51                0     / 0             |
| 1       1                     | 0000:01:00.0    | 0            20000/ 65536                            |
"""
MLU_CARD = """\
Card {card}
    Product Name                   : MLU370-X4
    UUID                           : 77013006-2457-0000-0000-00000000000{card}
    Driver                         : v5.10.22
    Health State                   :
        Driver                     : Running
    Virtual Memory Usage           :
        Total                      : 1048576 MiB
        Used                       : 10240 MiB
    Physical Memory Usage          :
        Total                      : 65536 MiB
        Used                       : {used} MiB
    Processes                      :
"""
MLU_PROCESS = """\
        Process                    : 0
            PID                    : 4242
            cmdline                : python3 --api-key secret
            MLU Memory Usage       : 60416 MiB
"""
USED = [GIB, 60 * GIB]
VENDORS = ["rocm", "xpu", "npu", "mlu", "vacc"]
EXTENSIONS = ["npu", "mlu", "vacc"]


def amdsmi(machine, hip_ids=(1, 0), error=None):
    busy, idle = {"used": USED[1], "holders": [[4242, 59 * GIB]]}, {"used": USED[0], "holders": []}
    gpus = [{**busy, "hip_id": hip_ids[0]}, {**idle, "hip_id": hip_ids[1]}]
    machine.stand_in("amdsmi", "STAND_IN_AMDSMI", gpus=gpus, error=error)


def equip(machine, name):
    """Two units, of which the second is busy."""
    machine.torch(name, USED)
    if name == "rocm":
        amdsmi(machine)
    elif name == "npu":
        machine.tool("npu-smi", {"info -m": NPU_MAPPING, "info": NPU_910B})
    elif name == "mlu":
        cards = MLU_CARD.format(card=0, used=1024) + MLU_CARD.format(card=1, used=61440)
        machine.tool("cnmon", {"info": f"================CNMON v5.10.22================\n{cards}{MLU_PROCESS}"})
    elif name == "vacc":
        machine.stand_in("vaststreamx", "STAND_IN_VSX", used=USED)


def test_every_name_of_the_vocabulary_is_built_in():
    assert [registry.get(name).name for name in DEVICES] == list(DEVICES) == list(registry.BUILT_IN)
    assert registry.get("Ascend").name == "npu"


def test_cpu(machine):
    cpu = registry.get("cpu")
    inventory = cpu.probe(machine.host())
    assert (inventory.state, len(inventory.units), cpu.exclusive) == ("present", 1, False)
    (memory,) = cpu.memory(machine.host(), inventory.units)
    assert 0 < memory.used_bytes < memory.total_bytes == psutil.virtual_memory().total


@pytest.mark.parametrize("name", VENDORS)
def test_absent(machine, name):
    inventory = machine.probe(name)
    assert inventory.state == "absent"
    assert "is not installed" in inventory.reason


@pytest.mark.parametrize("name", VENDORS)
def test_installed_is_not_present(machine, name):
    machine.torch(name, [])
    inventory = machine.probe(name)
    assert inventory.state == "absent"
    assert "torch sees none" in inventory.reason


@pytest.mark.parametrize(
    ("name", "product", "capability", "driver", "holders"),
    [
        ("rocm", "AMD Instinct MI250X gfx90a", "9.0", "6.14.14", (Holder(4242, None, 59 * GIB),)),
        ("xpu", "Stand-in", None, None, None),
        ("npu", "910B3", None, "25.2.1", (Holder(4242, "python3", 59 * GIB),)),
        ("mlu", "MLU370-X4", "5.0", "v5.10.22", (Holder(4242, "python3", 59 * GIB),)),
        ("vacc", "VA16", None, None, None),
    ],
)
def test_present_and_busy(machine, name, product, capability, driver, holders):
    equip(machine, name)
    device, host = registry.get(name), machine.host()
    inventory = device.probe(host)
    assert (inventory.state, inventory.driver, inventory.toolkit) == ("present", driver, "12.3")
    described = [(unit.id, unit.name, unit.capability, unit.total_bytes) for unit in inventory.units]
    assert described == [(number, product, capability, TOTAL) for number in "01"]
    gate = Gate(device, host, inventory)
    idle, busy = (gate.before([unit], 0.45, MemoryGate(), 0) for unit in inventory.units)
    assert (idle.problem, idle.not_applied, idle.memory[0].used_bytes) == (None, None, GIB)
    assert busy.memory == (Memory(TOTAL, 60 * GIB, holders),)
    assert f"{name}:1 is busy" in busy.problem


@pytest.mark.parametrize("with_tool", [True, False])
@pytest.mark.parametrize("name", ["rocm", "npu", "mlu"])
def test_the_unit_that_is_watched_is_the_one_that_the_engine_gets(machine, name, with_tool):
    equip(machine, name) if with_tool else machine.torch(name, USED)
    variable = TORCH[name][2]
    units = machine.probe(name, **{variable: "1"}).units
    assert set(registry.get(name).visibility(machine.host(), units).values()) - {None} == {"1"}
    assert [memory.used_bytes for memory in machine.memory(name, units, **{variable: "1"})] == [60 * GIB]


@pytest.mark.parametrize("name", VENDORS)
def test_hidden_hardware_is_absent(machine, name):
    equip(machine, name)
    machine.card(registry.get(name).hardware_ids.pci_vendors[0], registry.get(name).hardware_ids.pci_classes[0] + "00")
    inventory = machine.probe(name, **{TORCH[name][2]: ""})
    assert inventory.state == "absent"
    assert f"{TORCH[name][2]}=''" in inventory.reason


@pytest.mark.parametrize(
    ("name", "vendor", "kind", "driver", "state"),
    [
        ("rocm", "1002", "120000", False, "broken"),
        ("xpu", "8086", "038000", False, "broken"),
        ("npu", "19e5", "120000", False, "broken"),
        ("mlu", "cabc", "120000", False, "broken"),
        ("vacc", "1ec6", "120000", False, "broken"),
        ("npu", "19e5", "020000", False, "absent"),
        ("xpu", "8086", "030000", False, "absent"),
        ("mlu", "cabc", "120000", True, "absent"),
    ],
)
def test_a_card_without_its_driver_is_broken(machine, name, vendor, kind, driver, state):
    machine.card(vendor, kind, driver)
    assert machine.probe(name).state == state


def test_a_device_node_without_software_is_broken(machine):
    (machine.folder / "dev").mkdir()
    (machine.folder / "dev/davinci3").touch()
    inventory = machine.probe("npu")
    assert inventory.state == "broken"
    assert inventory.reason.startswith("/dev/davinci3 exists, but npu-smi was not found")


@pytest.mark.parametrize("name", EXTENSIONS)
def test_hardware_whose_extension_fails_or_is_missing_is_broken(machine, name):
    equip(machine, name)
    machine.module(f"torch_{name}", "raise ImportError('undefined symbol: _ZN3c10')")
    failing = machine.probe(name)
    (machine.folder / f"torch_{name}.py").unlink()
    missing = machine.probe(name)
    assert failing.state == missing.state == "broken"
    assert f"but torch_{name} cannot be loaded (ImportError: undefined symbol: _ZN3c10)" in failing.reason
    assert f"but torch_{name} is not installed" in missing.reason


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import os; os.kill(os.getpid(), 9)", "died of signal 9"),
        ("raise OSError('no runtime')", "OSError: no runtime"),
    ],
)
def test_a_torch_that_fails_is_broken(machine, source, reason):
    machine.module("torch", source)
    inventory = machine.probe("xpu")
    assert inventory.state == "broken"
    assert reason in inventory.reason


@pytest.mark.parametrize(("name", "tool"), [("npu", "npu-smi"), ("mlu", "cnmon")])
def test_a_tool_that_fails_is_broken(machine, name, tool):
    machine.torch(name, USED)
    machine.script(tool, "echo 'module initialize failed. ret is -8005'; exit 187")
    inventory = machine.probe(name)
    assert inventory.state == "broken"
    assert "exited with 187: module initialize failed" in inventory.reason


@pytest.mark.parametrize(("name", "tool"), [("npu", "npu-smi"), ("mlu", "cnmon")])
def test_a_layout_that_we_do_not_know_is_left_to_torch(machine, name, tool):
    machine.script(tool, "printf 'NPU ID  Slot ID  Chip ID  Chip Phy-ID  Chip Name\\n0 0 0 0 Ascend950\\n'")
    assert machine.probe(name).state == "broken"
    machine.torch(name, USED)
    assert [memory.used_bytes for memory in machine.memory(name, machine.probe(name).units)] == USED


@pytest.mark.parametrize(
    ("error", "state"), [("AMDSMI_STATUS_DRIVER_NOT_LOADED", "absent"), ("AMDSMI_STATUS_NO_PERM", "broken")]
)
def test_amdsmi_does_not_start(machine, error, state):
    amdsmi(machine, error=error)
    assert machine.probe("rocm").state == state


def test_amdsmi_without_rocm_is_absent(machine):
    machine.module("amdsmi", "print('Unable to find libamd_smi.so'); raise KeyError('libamd_smi.so')")
    assert machine.probe("rocm").state == "absent"


def test_an_amdsmi_that_cannot_tell_hips_order_is_left_to_torch(machine):
    machine.torch("rocm", USED)
    amdsmi(machine, hip_ids=(None, None))
    assert [memory.used_bytes for memory in machine.memory("rocm", machine.probe("rocm").units)] == USED


@pytest.mark.parametrize(
    ("env", "entry"),
    [
        ({"ROCR_VISIBLE_DEVICES": "1"}, "0"),
        ({"ROCR_VISIBLE_DEVICES": "GPU-1bad0c0ffee00000"}, "0"),
        ({"ROCR_VISIBLE_DEVICES": "1,0", "HIP_VISIBLE_DEVICES": "0"}, "0"),
        ({"CUDA_VISIBLE_DEVICES": "1"}, "1"),
    ],
)
def test_hip_counts_what_rocr_leaves(machine, env, entry):
    amdsmi(machine)
    units = machine.probe("rocm", **env).units
    assert [unit.key for unit in units] == ["rocm:0000:c1:00.0"]
    given = registry.get("rocm").visibility(machine.host(**env), units)
    assert given == {"HIP_VISIBLE_DEVICES": None, "CUDA_VISIBLE_DEVICES": entry}
    assert machine.memory("rocm", units, **env)[0].used_bytes == 60 * GIB


def test_an_xpu_mask_does_not_reorder(machine):
    machine.torch("xpu", [0, 1, 2])
    units = machine.probe("xpu", ZE_AFFINITY_MASK="2,1").units
    assert [unit.id for unit in units] == ["1", "2"]
    assert [memory.used_bytes for memory in machine.memory("xpu", units[::-1])] == [2, 1]


@pytest.mark.parametrize(("table", "holders"), [(NPU_A3, (Holder(999970, None, 17000 * MIB),)), (NPU_310P, None)])
def test_npus_with_two_chips(machine, table, holders):
    machine.torch("npu", USED)
    machine.tool("npu-smi", {"info -m": NPU_TWO_CHIPS_MAPPING, "info": table})
    first, second = machine.memory("npu", machine.probe("npu").units)
    assert (first.used_bytes, second) == (3000 * MIB, Memory(TOTAL, 20000 * MIB, holders))


@pytest.mark.parametrize(("listed", "expected"), [("0,1", ["0", "1"]), ("1,0", []), ("0, 1", ["0"])])
def test_ascend_ids_must_ascend_and_end_at_a_space(machine, listed, expected):
    equip(machine, "npu")
    assert ids(machine.probe("npu", ASCEND_RT_VISIBLE_DEVICES=listed)) == expected


def test_ascend_software_without_hardware_is_absent(machine):
    machine.torch("npu", [])
    machine.module("torch_npu", "raise ImportError('libhccl.so: cannot open shared object file: No such file')")
    machine.tool("npu-smi", {"info -m": "There is no NPU card on this server.\n"})
    inventory = machine.probe("npu")
    assert inventory.state == "absent"
    assert "libhccl.so" in inventory.reason


@pytest.mark.parametrize(
    "env",
    [
        {"CN_VISIBLE_DEVICES": "1", "MLU_VISIBLE_DEVICES": "0"},
        {"CUDA_VISIBLE_DEVICES": "1"},
        {"MLU_VISIBLE_DEVICES": "77013006-2457-0000-0000-000000000001"},
    ],
)
def test_the_first_mlu_variable_that_is_set_decides(machine, env):
    equip(machine, "mlu")
    given = registry.get("mlu").visibility(machine.host(), machine.probe("mlu", **env).units)
    assert given == {"CN_VISIBLE_DEVICES": None, "MLU_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": None}


@pytest.mark.parametrize("installed", [False, True])
def test_vacc_without_a_working_vaststreamx_has_no_gate(machine, installed):
    machine.torch("vacc", USED)
    if installed:
        machine.module("vaststreamx", "raise ImportError('no video decoder')")
    device, host = registry.get("vacc"), machine.host(VACC_VISIBLE_DEVICES="1")
    inventory = device.probe(host)
    assert device.visibility(host, inventory.units) == {"VACC_VISIBLE_DEVICES": "1", "VACC_VISIBLE_MODULES": "1"}
    verdict = Gate(device, host, inventory).before(inventory.units, 0.45, MemoryGate(), 60)
    assert (verdict.problem, verdict.not_applied) == (None, "the memory of vacc:1 could not be read")


@pytest.mark.parametrize("declaration", [None, DeviceDeclaration(model="tiny")], ids=["built in", "declared"])
@pytest.mark.parametrize(("name", "rewritten"), [("mlu", "MLU_VISIBLE_DEVICES"), ("rocm", "CUDA_VISIBLE_DEVICES")])
def test_each_data_parallel_rank_gets_a_unit_of_its_own(machine, name, rewritten, declaration):
    """`rewritten` is the platform's `device_control_env_var`, which vLLM narrows for each rank."""
    equip(machine, name)
    device = registry.get(name, declaration)
    host = machine.host(**dict.fromkeys(OBEYED[name], "0,1"))
    engine = with_variables(host.env, device.visibility(host, device.probe(host).units))
    assert engine[rewritten] == "0,1"
    for rank in "01":
        env = engine | {rewritten: rank}
        assert {env[variable] for variable in OBEYED[name] if variable in env} == {rank}


@pytest.mark.parametrize("name", ["npu", "mlu"])
def test_a_runtime_that_cannot_be_forked_has_its_workers_spawned(name):
    assert registry.get(name).defaults.env["VLLM_WORKER_MULTIPROC_METHOD"] == "spawn"
