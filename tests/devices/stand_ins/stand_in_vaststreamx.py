"""A stand-in for vaststreamx, after Vastai's `card_info` sample. STAND_IN_VSX has each die's used bytes."""

import json
import os
from types import SimpleNamespace

_state = json.loads(os.environ["STAND_IN_VSX"])


def set_device(device_id):
    return 0 if device_id < len(_state["used"]) else 1


def get_all_cards():
    dies = [SimpleNamespace(device_id=index) for index in range(len(_state["used"]))]
    return [SimpleNamespace(uuid="FCA12E100001", card_type="VA16", dies=dies)]


class Die:
    def __init__(self, device_id):
        total, used = _state["total"], _state["used"][device_id]
        self.memory = {"total": total, "used": used, "free": total - used, "usage_rate": 100 * used / total}
