"""A feature that an argument switches on, and that no workload uses, is unverified by name."""

import pytest

from harness.matrix.vllm_names import ENGINE_ARGUMENTS
from harness.run.judges.features import SWITCHES, unexercised
from harness.run.judges.protocol import Workload
from harness.run.judges.text import Text


class Adapters(Workload):
    exercises = ("enable_lora",)


@pytest.mark.parametrize(
    ("arguments", "workloads", "unverified"),
    [
        ({"enable_lora": True, "block_size": 16}, [Text()], ("enable_lora",)),
        ({"structured_outputs_config": {"backend": "xgrammar"}}, [Text()], ("structured_outputs_config",)),
        ({"enable_lora": False, "guided_decoding_backend": "auto"}, [Text()], ()),
        ({"enable_lora": True, "enable_sleep_mode": True}, [Text(), Adapters()], ("enable_sleep_mode",)),
    ],
)
def test_what_no_workload_exercised(arguments, workloads, unverified):
    assert unexercised(arguments, workloads).unverified == unverified


def test_each_switch_is_an_argument_of_vllm():
    assert set(SWITCHES) <= ENGINE_ARGUMENTS
