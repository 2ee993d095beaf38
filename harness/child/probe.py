"""A script that asks one vendor library about its devices, and prints the answer as JSON.

Usage: `probe.py LIBRARY [ARGUMENT...]`, where LIBRARY is `nvml`, `amdsmi`, `vaststreamx` or `torch`. It runs in a
process of its own, so that a driver which hangs or crashes cannot harm pytest. The answer has one of these forms:

- `rows`, `driver` and `toolkit`: one row for each unit (a GPU, a slice of one, or a die), and two versions.
  The versions are those of the driver and of the toolkit, such as CUDA.
- `absent`: the library gave its usual reply for a machine without this hardware.
- `broken`: it failed in any other way.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import re
import runpy
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypedDict


class HolderData(TypedDict, total=False):
    """A process that holds memory on a unit."""

    pid: int
    name: str | None
    used_bytes: int | None


class RowData(TypedDict, total=False):
    """One unit. `harness.devices.survey` validates this with a pydantic model, which a script cannot import."""

    id: str | None
    """The value that selects the unit in an environment variable such as `CUDA_VISIBLE_DEVICES`."""
    name: str | None
    uuid: str | None
    aliases: list[str | None]
    """Other values by which a user may select it."""
    capability: str | None
    """The compute capability, such as `9.0`."""
    total_bytes: int | None
    used_bytes: int | None
    holders: list[HolderData] | None
    error: str
    """Why the unit could not be read."""


class Answer(TypedDict, total=False):
    rows: list[RowData]
    driver: str | None
    toolkit: str | None
    absent: str
    broken: str


# For each device name: its namespace in torch, the package that adds that namespace, and the field of `torch.version`
# that is set in a build for it.
TORCH = {
    "cuda": ("cuda", None, "cuda"),
    "rocm": ("cuda", None, "hip"),
    "xpu": ("xpu", None, "xpu"),
    "npu": ("npu", "torch_npu", "cann"),
    "mlu": ("mlu", "torch_mlu", "mlu"),
    "vacc": ("vacc", "torch_vacc", "vacc"),
}
# torch_npu cannot even be imported on a machine that has no Ascend driver or toolkit.
NO_ASCEND = re.compile(r"lib(ascend_hal|hccl)\.so: cannot open shared object file")


class ProbeFailed(Exception):
    """The library is there but does not work. The message becomes the answer's `broken`."""


class NoHardware(Exception):
    """This machine lacks the hardware or its library. The message becomes the answer's `absent`."""


def optional(call: Callable[..., Any], *arguments: Any) -> Any:
    """Return the call's result, or None if it raises. Not every library version or device gives every detail."""
    try:
        return call(*arguments)
    except Exception:
        return None


def require(*modules: str) -> None:
    """Raise `NoHardware` unless all of these modules are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise NoHardware(f"{module} is not installed for {sys.executable}")


def text(value: Any) -> str | None:
    """Return a library's value as a string, or None if it is empty or `N/A`."""
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return None if value in (None, "", "N/A") else str(value)


def nvml() -> Answer:
    """List NVIDIA's GPUs."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED):
            raise NoHardware(f"there is no NVIDIA driver ({error})") from None
        raise
    rows: list[RowData] = []
    indexes_match_cuda = True
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            found = _nvml_gpu(pynvml, index)
        except pynvml.NVMLError as error:
            found = [] if error.value == pynvml.NVML_ERROR_NO_PERMISSION else [{"id": str(index), "error": str(error)}]
        indexes_match_cuda &= [row["id"] for row in found if "error" not in row] == [str(index)]
        rows += found
    # Indexes are the preferred ids, because vLLM 0.11 accepts nothing else. But CUDA's indexes differ from NVML's once
    # a GPU is sliced, lost or not permitted. UUIDs are used then.
    if not indexes_match_cuda:
        rows = [{**row, "id": row.get("uuid") or row["id"]} for row in rows]
    return {"rows": rows, "driver": text(optional(lambda: pynvml.nvmlSystemGetDriverVersion()))}


def _nvml_gpu(pynvml: Any, index: int) -> list[RowData]:
    """Return one row for the GPU, or one for each of its slices if it is in MIG mode."""
    gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
    uuid = text(pynvml.nvmlDeviceGetUUID(gpu))
    capability = optional(lambda: "{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(gpu)))
    shared: RowData = {"capability": capability, "aliases": [str(index), uuid]}
    if not optional(lambda: pynvml.nvmlDeviceGetMigMode(gpu)[0]):
        return [{**_nvml_unit(pynvml, gpu), **shared, "id": str(index)}]
    slots = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu))
    slices = [optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, slot) for slot in slots]
    return [{**_nvml_unit(pynvml, handle), **shared} for handle in slices if handle is not None]


def _nvml_unit(pynvml: Any, handle: Any) -> RowData:
    uuid = text(pynvml.nvmlDeviceGetUUID(handle))
    row: RowData = {"id": uuid, "uuid": uuid, "name": text(pynvml.nvmlDeviceGetName(handle))}
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        row.update({"total_bytes": memory.total, "used_bytes": memory.used})
    except pynvml.NVMLError as error:
        if error.value not in (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_NO_PERMISSION):
            raise
    compute = optional(lambda: pynvml.nvmlDeviceGetComputeRunningProcesses(handle))
    graphics = optional(lambda: pynvml.nvmlDeviceGetGraphicsRunningProcesses(handle)) or []
    if compute is not None:
        # A process that does both compute and graphics is in both lists.
        both = [*compute, *(drawing for drawing in graphics if drawing.pid not in {item.pid for item in compute})]
        row["holders"] = [{"pid": item.pid, "used_bytes": item.usedGpuMemory} for item in both]
    return row


def amdsmi() -> Answer:
    """List AMD's GPUs, in the order in which HIP counts them."""
    require("amdsmi")
    try:
        smi = importlib.import_module("amdsmi")
    except KeyError as error:
        raise NoHardware(f"amdsmi cannot load {error}") from None
    try:
        smi.amdsmi_init()
    except Exception as error:
        if "DRIVER_NOT_LOADED" in str(error):
            raise NoHardware("the amdgpu driver is not loaded") from None
        raise
    gpus = smi.amdsmi_get_processor_handles()
    enumerations = [optional(lambda gpu: smi.amdsmi_get_gpu_enumeration_info(gpu), gpu) or {} for gpu in gpus]
    if len(gpus) > 1 and not all(isinstance(enumeration.get("hip_id"), int) for enumeration in enumerations):
        raise NoHardware("this amdsmi does not tell in which order HIP counts the GPUs")
    ordered = sorted(zip(gpus, enumerations), key=lambda pair: pair[1].get("hip_id", 0))
    return {
        "rows": [
            {**_amdsmi_unit(smi, gpu, enumeration), "id": str(index)}
            for index, (gpu, enumeration) in enumerate(ordered)
        ],
        "driver": text(optional(lambda: smi.amdsmi_get_gpu_driver_info(gpus[0])["driver_version"])),
    }


def _amdsmi_unit(smi: Any, gpu: Any, enumeration: Mapping[str, Any]) -> RowData:
    asic = smi.amdsmi_get_gpu_asic_info(gpu)
    target = re.fullmatch(r"gfx(\d+)(\d)[0-9a-f]", str(asic.get("target_graphics_version")))
    return {
        "name": " ".join(filter(None, (text(asic.get("market_name")), target and target[0]))) or None,
        "capability": f"{target[1]}.{target[2]}" if target else None,
        "uuid": text(optional(lambda: smi.amdsmi_get_gpu_device_bdf(gpu))),
        "aliases": [enumeration["hip_uuid"]] if enumeration.get("hip_uuid") else [],
        "total_bytes": optional(smi.amdsmi_get_gpu_memory_total, gpu, smi.AmdSmiMemoryType.VRAM),
        "used_bytes": optional(smi.amdsmi_get_gpu_memory_usage, gpu, smi.AmdSmiMemoryType.VRAM),
        "holders": optional(
            lambda: [
                {"pid": item["pid"], "name": text(item["name"]), "used_bytes": item["memory_usage"]["vram_mem"]}
                for item in smi.amdsmi_get_gpu_process_list(gpu)
            ]
        ),
    }


def vaststreamx(*die_ids: str) -> Answer:
    """List Vastai's dies: all of them, or those with these ids."""
    require("vaststreamx")
    vsx = importlib.import_module("vaststreamx")
    # The vendor's sample code selects a die before any other call, so this does too. That may start a context on the
    # die.
    if status := vsx.set_device(int(die_ids[0]) if die_ids else 0):
        raise NoHardware(f"vaststreamx.set_device returned {status}")
    rows: list[RowData] = []
    for card in vsx.get_all_cards():
        for die in card.dies:
            if not die_ids or str(die.device_id) in die_ids:
                memory = optional(lambda number: vsx.Die(number).memory, die.device_id)
                rows.append({"id": str(die.device_id), "name": text(card.card_type)})
                if memory:
                    rows[-1].update({"total_bytes": int(memory["total"]), "used_bytes": int(memory["used"])})
    return {"rows": sorted(rows, key=lambda row: int(str(row["id"])))}


def torch(device: str, depth: str) -> Answer:
    """List the units of `device` that torch sees.

    `depth` says how much to read. `count` only counts them, and starts no device context. `list` adds names and sizes.
    `memory` adds the memory in use.
    """
    namespace, extension, version_field = TORCH[device]
    require(*filter(None, (extension, "torch")))
    # Load only the extension that was asked for, so that another's failure is not reported for this device.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    if not extension and not _built_for(version_field):
        raise NoHardware(f"the torch of {sys.executable} is not built for {device}")
    library = importlib.import_module("torch")
    try:
        if extension:
            importlib.import_module(extension)
    except Exception as error:
        if NO_ASCEND.search(str(error)):
            raise NoHardware(f"{extension} cannot be loaded ({summary(error)})") from None
        raise ProbeFailed(f"{extension} cannot be loaded ({summary(error)})") from None
    api = getattr(library, namespace)
    # Torch gives the reason, such as a driver that is too old, only as a warning.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        count = api.device_count() if api.is_available() else 0
    if not count and caught and depth == "count":
        raise ProbeFailed(f"torch sees none: {caught[-1].message}")
    rows = [_torch_unit(api, index, depth) for index in range(count)]
    return {
        "rows": rows,
        "driver": text(optional(lambda: api.get_device_properties(0).driver_version)) if depth == "list" else None,
        "toolkit": text(optional(lambda: getattr(library.version, version_field))),
    }


def _built_for(version_field: str) -> bool:
    """Whether `torch.version` names this toolkit. Only that file is run, because importing torch takes seconds."""
    package = importlib.util.find_spec("torch")
    path = Path(str(package and package.origin)).with_name("version.py")
    version = runpy.run_path(str(path)) if path.exists() else vars(importlib.import_module("torch").version)
    return bool(version.get(version_field))


def _torch_unit(api: Any, index: int, depth: str) -> RowData:
    row: RowData = {"id": str(index)}
    if depth == "list":
        properties = optional(lambda: api.get_device_properties(index))
        row["name"] = text(optional(lambda: api.get_device_name(index)))
        row["total_bytes"] = getattr(properties, "total_memory", None)
        row["uuid"] = text(getattr(properties, "uuid", None))
        capability = optional(lambda: api.get_device_capability(index))
        row["capability"] = "{}.{}".format(*capability) if isinstance(capability, tuple) else None
    if depth == "memory" and (amounts := optional(lambda: api.mem_get_info(index))):
        free, total = amounts
        row.update({"total_bytes": total, "used_bytes": total - free})
    return row


def summary(error: BaseException) -> str:
    """Return the error's type and message as one short line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]


def main(library: str, *arguments: str) -> None:
    # Vendors' libraries print as they load. Send that to standard error, so that standard output has only the answer.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    # This folder's modules must not shadow the user's.
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).resolve().parent]
    probes: dict[str, Callable[..., Answer]] = {probe.__name__: probe for probe in (nvml, amdsmi, vaststreamx, torch)}
    try:
        reply = probes[library](*arguments)
    except NoHardware as error:
        reply = {"absent": str(error)}
    except Exception as error:
        reply = {"broken": str(error) if isinstance(error, ProbeFailed) else f"{library} fails with {summary(error)}"}
    with answer:
        json.dump(reply, answer)
    # A runtime that crashes or hangs while it shuts down must not spoil an answer that is complete.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
