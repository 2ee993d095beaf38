import contextlib
import functools

from vllm.plugins import load_group
from vllm.utils import resolve_obj_by_qualname


class Platform:
    device_type = "cpu"

    def is_rocm(self):
        return False

    def is_cpu(self):
        return self.device_type == "cpu"

    def check_and_update_config(self, config):
        config.parallel_config.worker_cls = "vllm.Worker"

    def __getattr__(self, name):
        return None


@functools.cache
def _current():
    active = []
    for register in load_group("vllm.platform_plugins"):
        with contextlib.suppress(Exception):
            active += filter(None, [register()])
    if len(active) > 1:
        raise RuntimeError("Only one platform plugin can be activated")
    return resolve_obj_by_qualname(active[0])() if active else Platform()


def __getattr__(name):
    if name == "current_platform":
        return _current()
    raise AttributeError(f"No attribute named '{name}' exists in {__name__}.")
