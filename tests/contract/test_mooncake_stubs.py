"""The stubs of `mooncake_pool.yaml` must be true: each case must pass its checks with Mooncake's real allocators too.

SGLang, `mooncake.allocator`, its NVLink library and torch's `CUDAPluggableAllocator` are real here. NVIDIA's driver and
the Barex library are stand-ins that can only be loaded. `torch.cuda.MemPool` needs a GPU, and stays a stub.
"""

import copy
import ctypes.util
import re
import shutil
import subprocess

import pytest
import yaml

from scripts import engines
from tests.contract import real

pytestmark = pytest.mark.plugins

DRIVER_FUNCTIONS = """
    cuDeviceGet cuDeviceGetAttribute cuMemAddressFree cuMemAddressReserve cuMemCreate cuMemGetAddressRange_v2
    cuMemGetAllocationGranularity cuMemMap cuMemRelease cuMemRetainAllocationHandle cuMemSetAccess cuMemUnmap
"""
BAREX_FUNCTIONS = "u2mm_alloc_wrapper_with_stream u2mm_free_wrapper_with_stream"
# In these cases a stub raises an error. The real package must raise it when something is absent.
WITHOUT_LIBRARIES = {"nvlink_library_missing", "barex_library_missing"}
WITHOUT_DRIVER = {"nvlink_allocator_fails", "barex_allocator_fails"}


def stand_in_library(path, functions, *needs):
    source = "".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name in functions.split())
    linking = [f"-Wl,-soname,{path.name},--no-as-needed", *needs]
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, *linking, "-xc", "-"], input=source, text=True, check=True)
    return path


def with_real_allocators(label, case, driver, without_libraries):
    """The case without its stubs of the allocators, and with what the real ones need to behave as those stubs do."""
    case = copy.deepcopy(case)
    stubs, values = case["late"]["stubs"], case["check"]["values"]
    for name in [name for name in stubs if name == "mooncake.allocator" or name.endswith(".get_allocator")]:
        del stubs[name]
    case["prepare"] = {}
    if label not in WITHOUT_DRIVER:
        case["prepare"]["driver"] = {"target": "ctypes:CDLL", "args": [str(driver)]}
    if label in WITHOUT_LIBRARIES:
        case["prepare"]["path"] = {"target": "sys:path.insert", "args": [0, str(without_libraries)]}
    if values.get("calls"):
        # Only stubs record their calls. A real class keeps an allocator for each device that it was asked about.
        allocator_class, device = re.fullmatch(r"(.*)\.get_allocator\('(.*)'\)", values["calls"][0]).groups()
        case["then"] = {"devices": {"target": "builtins:list", "args": [f"${allocator_class}._instances"]}}
        values |= {"devices": [device], "calls": "$calls"}  # The calls go into the evidence, for the test to check.
    return case


def test_the_real_allocators_pass_the_checks_of_their_stubs(project):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler for the stand-in driver")
    installed = real.install(project, "mooncake_pool")
    site, without_libraries = engines.site_packages(installed.python), project.root / "without_libraries"
    # The driver is not in the working directory, because NVIDIA's libraries would find it there in every case.
    driver = stand_in_library(project.root / "site/libcuda.so.1", DRIVER_FUNCTIONS)
    complete = real.link_package(site, "mooncake", project.root / "site")
    stand_in_library(complete / "libaccl_barex.so", BAREX_FUNCTIONS, driver)
    (real.link_package(site, "mooncake", without_libraries) / "nvlink_allocator.so").unlink()

    matrix = yaml.safe_load(installed.matrix.read_text())
    cases = matrix["axes"]["pool"]
    stubbed = {label for label, case in cases.items() if "mooncake.allocator" in case["late"].get("stubs", {})}
    assert stubbed > WITHOUT_LIBRARIES | WITHOUT_DRIVER
    if ctypes.util.find_library("cuda"):  # This machine's own driver cannot be taken away.
        stubbed -= WITHOUT_DRIVER
    cases |= {label: with_real_allocators(label, cases[label], driver, without_libraries) for label in stubbed}
    installed.matrix = project.matrix("mooncake_pool", **matrix)

    run = installed.run(project, "--matrix-strict", labels=stubbed)
    results = run.by("pool")
    assert {label: case.outcome for label, case in results.items()} == dict.fromkeys(stubbed, "passed")
    for label in ("nvlink", "barex"):
        (call,) = results[label].evidence["calls"]
        assert call.startswith("torch.cuda:MemPool(<torch._C._CUDAPluggableAllocator object")
