"""A stand-in for torch with one device namespace. STAND_IN_TORCH describes it, as `Machine.torch` writes."""

import json
import os
import sys
import warnings
from types import SimpleNamespace

_state = json.loads(os.environ["STAND_IN_TORCH"])
version = SimpleNamespace(**{_state["build"]: "12.3"})


def _visible():
    listed = next((os.environ[name] for name in _state["variables"] if name in os.environ), None)
    if listed is None or "GPU-" in listed or "MIG-" in listed:
        return _state["used"]
    indexes = [int(entry) for entry in listed.split(",") if entry]
    return [_state["used"][i] for i in (sorted(indexes) if _state["namespace"] == "xpu" else indexes)]


def _is_available():
    if _state["warning"]:
        warnings.warn(_state["warning"], stacklevel=2)
        return False
    return bool(_visible())


_api = SimpleNamespace(is_available=_is_available, device_count=lambda: len(_visible()))
# Nothing more is known to be in `torch.vacc`.
if _state["namespace"] != "vacc":
    _api.get_device_name = lambda index: "Stand-in"
    _api.get_device_properties = lambda index: SimpleNamespace(total_memory=_state["total"])
    _api.get_device_capability = lambda index: {"xpu": {"has_fp16": True}, "npu": None}.get(_state["namespace"], (5, 0))
    _api.mem_get_info = lambda index: (_state["total"] - _visible()[index], _state["total"])
setattr(sys.modules[__name__], _state["namespace"], _api)
