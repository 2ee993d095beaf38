"""When two cases may use one engine, or one compile cache."""

import dataclasses
from dataclasses import replace

import pytest

from harness.child import fingerprint
from harness.child.protocol.engine import EngineIdentity
from harness.matrix.schema.settings import Proof, Settings
from harness.run.reuse.keys import cache_key, engine_key
from tests.unit.builders import plan

IDENTITY = EngineIdentity("engine", "code")


def key(made, identity=IDENTITY, unit=0):
    return engine_key(made, identity, [made.units[unit]])


@pytest.mark.parametrize(
    ("settings", "shared"),
    [
        ({"model": "acme/other", "engine": {"block_size": 16}}, True),
        ({"judge": {"max_gap": 1}, "requires": {"memory": "1GB"}}, True),
        ({"prove": {"acceptance_rate": 0.5, "repeat_acceptance_rate": 0.5, "effective": {"proposer": "P"}}}, True),
        ({"prove": {"preemption": True}}, False),
        ({"env": {"CI_SWITCH": "1"}}, False),
        ({"workload": {"ranks": "idle"}}, False),
        ({"timeouts": {"generate": 1}}, False),
        ({"memory": {"threshold_bytes": 1}}, False),
        ({"fallback_logs": ["falling back"]}, False),
    ],
)
def test_cases_that_resolve_alike_share_an_engine_unless_a_setting_bears_on_its_run(settings, shared):
    assert (key(plan(**settings)) == key(plan())) == shared


def test_a_new_setting_keeps_engines_apart():
    class LaterProof(Proof):
        new: int = 0

    class LaterSettings(Settings):
        new: int = 0
        prove: LaterProof = LaterProof()

    later = [LaterSettings(), LaterSettings(new=1), LaterSettings(prove={"new": 1})]
    assert len({key(replace(plan(), settings=settings)) for settings in later}) == 3


def test_another_engine_unit_or_device_is_another_run():
    made = plan()
    others = [key(made, EngineIdentity("other", "code")), key(made, unit=1)]
    assert len({key(made), key(plan({"device": "rocm"})), *others}) == 4


def test_a_compile_cache_belongs_to_its_software_and_its_kind_of_hardware():
    made = plan()
    first, second = made.units[:2]
    driver = replace(made.hardware, inventory=replace(made.hardware.inventory, driver="2"))
    keys = [
        cache_key(made, IDENTITY, [first]),
        cache_key(made, IDENTITY, [replace(first, name="B2")]),
        cache_key(made, EngineIdentity("other", "code"), [first]),
        cache_key(made, EngineIdentity("engine", "edited"), [first]),
        cache_key(plan(env={"A": "1"}), IDENTITY, [first]),
        cache_key(replace(made, hardware=driver), IDENTITY, [first]),
        cache_key(replace(made, packages=replace(made.packages, installed={"torch": "3"})), IDENTITY, [first]),
        cache_key(replace(made, packages=replace(made.packages, python="3.14")), IDENTITY, [first]),
    ]
    assert len(set(keys)) == len(keys)
    assert cache_key(made, IDENTITY, [second]) == keys[0]


def test_a_dataclass_with_slots_is_read_like_any_other():
    info = dataclasses.make_dataclass("Info", ["architecture"], slots=True)
    assert fingerprint.plain(info("Llama")) == {"class": "Info", "architecture": "Llama"}
