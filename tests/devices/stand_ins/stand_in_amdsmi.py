"""A stand-in for amdsmi 7.0.2. STAND_IN_AMDSMI lists the GPUs, each with `hip_id`, `used` and `holders`."""

import enum
import json
import os

_state = json.loads(os.environ["STAND_IN_AMDSMI"])
print("A library that prints as it loads")


class AmdSmiMemoryType(enum.IntEnum):
    VRAM = 0


class AmdSmiLibraryException(Exception):
    pass


def amdsmi_init():
    if _state["error"]:
        raise AmdSmiLibraryException(f"Error code:\n\t34 | {_state['error']}")


def amdsmi_get_processor_handles():
    return _state["gpus"]


def amdsmi_get_gpu_enumeration_info(gpu):
    if gpu["hip_id"] is None:
        raise AmdSmiLibraryException("AMDSMI_STATUS_NOT_SUPPORTED")
    return {"hip_id": gpu["hip_id"], "hip_uuid": f"GPU-{gpu['hip_id']}bad0c0ffee00000"}


def amdsmi_get_gpu_asic_info(gpu):
    return {"market_name": "AMD Instinct MI250X", "target_graphics_version": "gfx90a"}


def amdsmi_get_gpu_device_bdf(gpu):
    return f"0000:c{gpu['hip_id']}:00.0"


def amdsmi_get_gpu_driver_info(gpu):
    return {"driver_name": "amdgpu", "driver_version": "6.14.14", "driver_date": "N/A"}


def amdsmi_get_gpu_memory_total(gpu, kind):
    return _state["total"]


def amdsmi_get_gpu_memory_usage(gpu, kind):
    return gpu["used"]


def amdsmi_get_gpu_process_list(gpu):
    return [{"name": "N/A", "pid": pid, "memory_usage": {"vram_mem": used}} for pid, used in gpu["holders"]]
