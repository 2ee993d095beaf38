"""Which workloads a case runs, and with which options."""

from importlib.metadata import EntryPoint

import pytest

from harness.judging import registry
from harness.matrix.schema.settings import Settings
from harness.workloads.checks import Checks
from harness.workloads.lora import Lora
from harness.workloads.text import Text

BY_THE_MODEL = {"pooling", "image", "audio"}


def chosen(**settings):
    given = Settings(**settings)
    return [workload.name for workload in registry.for_case(given) if given.entrypoint in workload.entrypoints]


def test_an_argument_that_an_engine_could_ignore_unnoticed_is_not_proven_by_a_workload():
    exercised = {
        name
        for workload in registry.for_case(Settings(engine={"use_fp64_gumbel": True}))
        for name in workload.exercises
    }
    assert exercised.isdisjoint({"use_fp64_gumbel", "mm_encoder_attn_backend"})


@pytest.mark.parametrize(
    ("settings", "beside_text"),
    [
        ({}, []),
        ({"engine": {"enable_lora": True, "enable_sleep_mode": True}}, ["lora", "sleep"]),
        ({"engine": {"enable_lora": False, "guided_decoding_backend": "auto"}}, []),
        ({"engine": {"structured_outputs_config": {"backend": "xgrammar"}}}, ["structured_output"]),
        ({"engine": {"use_fp64_gumbel": True}}, ["sampling"]),
        ({"engine": {"override_generation_config": {"top_k": 3}}}, ["sampling"]),
        ({"engine": {"enable_prompt_embeds": True, "reasoning_parser": "qwen3"}}, ["prompt_embeds"]),
        ({"entrypoint": "server", "checks": "f.py:a"}, ["serving", "checks"]),
    ],
)
def test_a_case_that_names_no_workload_gets_those_that_it_calls_for(settings, beside_text):
    names = chosen(**settings)
    assert [name for name in names if name not in BY_THE_MODEL] == ["text", "traffic", *beside_text]
    # The server cannot be judged on audio.
    assert set(names) >= BY_THE_MODEL - ({"audio"} if "entrypoint" in settings else set())


@pytest.mark.parametrize(("named", "names"), [("text", ["text", "serving", "checks"]), ("lora", ["lora", "checks"])])
def test_checks_follow_any_workload_and_serving_follows_text(named, names):
    assert chosen(workload={"run": named}, entrypoint="server", checks="f.py:a") == names


def test_each_workload_gets_its_own_options():
    settings = Settings(workload={"seed": 3, "prompts": "Ours"}, checks="f.py:a")
    assert (Lora().options(settings), Checks().options(settings)) == (3, ["f.py:a"])
    assert Text().options(settings) == {"seed": 3, "prompts": ["Ours"], "preempt": False}


class Audit(Checks):
    name, exercises = "audit", ("additional_config.audit",)

    def is_called_for(self, settings):
        return self.is_switched_on(settings)


@pytest.mark.parametrize(("config", "is_on"), [({"audit": 1}, True), ({"audit": 0, "b": 1}, False), ("audit", False)])
def test_one_key_of_a_mapping_can_switch_a_workload_on(config, is_on):
    assert Audit().is_switched_on(Settings.model_construct(engine={"additional_config": config})) == is_on


def test_a_vendors_workload_that_runs_last_follows_a_named_one_as_a_built_in_one_does(monkeypatch):
    installed = {"audit": f"{__name__}:Audit", "broken": "no_such_module:Workload"}
    known = registry.known_workloads() | {name: EntryPoint(name, value, "g") for name, value in installed.items()}
    monkeypatch.setattr(registry, "known_workloads", lambda: known)
    assert chosen(workload={"run": "lora"}, engine={"additional_config": {"audit": True}}) == ["lora", "audit"]
