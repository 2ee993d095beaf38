"""Miniatures on real vLLM: healthy, and with faults planted in the parts that only some architectures have."""

import json

import pytest

from harness.matrix import loader
from scripts import engines
from tests.engine.conftest import EAGER, QUICK, faults, on, with_one_attempt
from tests.engine.reproducing import assert_scripts_follow_the_faults
from tests.engine.test_graphs import V1, V2, on_simchip
from tests.running import TESTS

pytestmark = pytest.mark.engine
slow = pytest.mark.slow
PLANTED = {**QUICK, "PYTHONPATH": str(TESTS / "planted_architectures")}
TEXT = {"run": "text"}
LLAMA, QWEN, DEEPSEEK, GEMMA, GRANITE = (
    f"{name}ForCausalLM" for name in ("Llama", "Qwen3Moe", "DeepseekV3", "Gemma3", "GraniteMoeHybrid")
)
INT8, INT4 = f"{LLAMA}+w8a8", f"{LLAMA}+w4a16"
# The architectures that have the part in which each fault lies.
FAULTS = {
    "unnormalised_routing": {QWEN, DEEPSEEK, GRANITE},
    "swapped_experts": {QWEN, DEEPSEEK, GRANITE},
    "dropped_shared_expert": {DEEPSEEK, GRANITE},
    "window_off_by_one": {GEMMA},
    "ignored_rope_scaling": {LLAMA, DEEPSEEK, INT8, INT4},
    "state_lost_between_chunks": {GRANITE},
    "scale_on_the_wrong_axis": {INT8, INT4},
}
NORM, EXPERTS, WINDOW, ROPE, STATE = (
    "a norm's weights",
    "the routing to experts",
    "the sliding window",
    "the rotary embedding",
    "the state between chunks",
)
MAKE_RANDOM_FOLDER = """
import sys, transformers as t
model = t.AutoModelForCausalLM.from_config(t.AutoConfig.from_pretrained(sys.argv[1]))
model.save_pretrained(sys.argv[2])
t.AutoTokenizer.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])
"""


def models(*names):
    return {name: {"model": f"miniature:{name}"} for name in names}


def offline(project):
    project.env["HF_HUB_OFFLINE"] = "1"
    return with_one_attempt(project)


@pytest.mark.more
def test_each_part_of_a_miniature_is_proven_with_no_network(project):
    project.matrix(env=QUICK, workload=TEXT, axes=EAGER | {"m": models(QWEN, GEMMA, GRANITE, INT4)})
    cases = offline(project).run().by("m")
    shown = {
        name: (case.status, case.evidence["family"], case.evidence["parts_proven"]) for name, case in cases.items()
    }
    assert shown == {
        QWEN: ("supported", "Mixture of experts", [NORM, EXPERTS, ROPE]),
        GEMMA: ("supported", "Sliding window", [NORM, WINDOW, ROPE]),
        GRANITE: ("supported", "State space and linear attention", [NORM, EXPERTS, STATE]),
        INT4: ("supported", "Dense", [NORM, ROPE]),
    }
    quantised = cases[INT4]
    assert (quantised.evidence["architecture"], quantised.evidence["miniature"]) == (LLAMA, True)
    assert quantised.evidence["quantisation_methods"]["RowParallelLinear"] == "CompressedTensorsWNA16"
    assert (quantised.judgement.tolerances["max_gap"], quantised.judgement.weaker) == (0.45, None)


@slow
def test_each_fault_fails_exactly_the_architectures_that_have_its_part(project):
    axes = {"m": models(LLAMA, QWEN, DEEPSEEK, GEMMA, GRANITE, INT8, INT4), "fault": faults(*FAULTS)}
    project.matrix(env=PLANTED, workload=TEXT, engine={"dtype": "bfloat16"}, axes=EAGER | axes)
    run = offline(project).run()
    assert {(case.axes["fault"], case.axes["m"]): case.status for case in run.results.cases} == {
        (fault, name): "wrong_output" if name in FAULTS[fault] else "supported"
        for fault in FAULTS
        for name in axes["m"]
    }


@slow
def test_a_script_makes_the_same_miniature(project):
    variants = {
        name: {"model": f"miniature:{name}", **faults(fault)[fault]}
        for name, fault in ((DEEPSEEK, "dropped_shared_expert"), (INT8, "scale_on_the_wrong_axis"))
    }
    project.matrix(env=PLANTED, workload=TEXT, axes=EAGER | {"m": variants})
    run = offline(project).run()
    assert run.statuses("m") == dict.fromkeys(variants, "wrong_output")
    assert_scripts_follow_the_faults(project, run, fork=True)


@slow
def test_a_real_models_shape_is_kept_and_usual_random_weights_are_blocked(project):
    big = {"architectures": [LLAMA], "model_type": "llama", "hidden_size": 8192, "intermediate_size": 28672}
    big |= {"num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8, "vocab_size": 128256}
    (project.root / "our-70b").mkdir()
    (project.root / "our-70b/config.json").write_text(json.dumps(big))
    python = project.options[0]
    assert project.command("miniature", "./our-70b", "--out=small", python).returncode == 0
    made = json.loads((project.root / "small/config.json").read_text())
    assert (made["head_dim"], made["num_attention_heads"], made["num_key_value_heads"]) == (128, 16, 2)
    assert project.execute(engines.engine("current"), "-c", MAKE_RANDOM_FOLDER, "small", "usual").returncode == 0
    names = ["miniature:./our-70b", "./small", "./usual", "miniature:LlamaForCausalLN"]
    project.matrix(env=QUICK, workload=TEXT, axes=EAGER | {"model": names})
    shaped, written, usual, misspelt = offline(project).run().results.cases
    assert [case.status for case in (shaped, written, usual, misspelt)] == ["supported"] * 2 + ["blocked"] * 2
    assert shaped.judgement.measured == written.judgement.measured
    assert f"would also have passed with {NORM} spoilt" in usual.cause.message
    assert misspelt.cause.message.endswith(f"Did you mean {LLAMA}?")


@slow
def test_the_list_has_every_architecture_of_the_shipped_matrix(project):
    listed = project.command("miniature", "--list", *project.options).stdout.split()
    shipped = loader.load(loader.shipped() / "architectures.yaml").axes["model"]
    assert {name.partition("+")[0] for name in shipped} <= set(listed)
    assert "HrmTextForCausalLM" not in listed


@slow
def test_every_workload_has_a_miniature(project):
    workloads = ["sampling", "structured_output", "lora", "pooling", "image", "audio"]
    project.matrix(env=QUICK, engine={"max_loras": 3}, axes=EAGER | {"workload": workloads})
    assert offline(project).run("--matrix-model=miniature:auto").statuses("workload") == dict.fromkeys(
        workloads, "supported"
    )


@slow
def test_adapters_are_made_for_other_layer_names_than_llamas(project):
    names = ["Phi3ForCausalLM", "OPTForCausalLM", GEMMA, INT4]
    project.matrix(env=QUICK, engine={"max_loras": 3}, axes=EAGER | {"workload": "lora", "m": models(*names)})
    assert offline(project).run().statuses("m") == dict.fromkeys(names, "supported")


@slow
@pytest.mark.parametrize("engine", [V1, V2])
def test_five_families_pass_under_full_graphs(tmp_path, engine):
    project = on_simchip(engine, tmp_path)
    names = [LLAMA, GEMMA, QWEN, "MiniCPM3ForCausalLM", "LlavaForConditionalGeneration"]
    axes = {"device": "simchip", "compilation_mode": "NONE", "cudagraph_mode": "FULL", "m": models(*names)}
    project.matrix(env=QUICK, workload=TEXT, axes=axes)
    cases = offline(project).run().results.cases
    assert [(case.status, case.effective["cudagraph_mode"]) for case in cases] == [("supported", "FULL")] * 5
    assert len({case.evidence["family"] for case in cases}) == 5


@slow
def test_the_oldest_vllm_runs_the_miniatures_that_the_shipped_matrix_gives_it(tmp_path):
    project = offline(on("oldest", tmp_path))
    run = project.run(loader.shipped() / "architectures.yaml", "--device=cpu", "-k", "float32")
    assert (run.code, [case.status for case in run.results.cases].count("supported")) == (0, 7)


@slow
def test_what_the_cpus_rotary_kernel_gets_wrong_is_right_without_it(project):
    names = [f"{name}ForCausalLM" for name in ("AXK1", "Glm4MoeLite", "Lfm2", "Lfm2Moe")]
    engine = {"compilation_config": {"custom_ops": ["all", "-rotary_embedding"]}}
    project.matrix(env=QUICK, workload=TEXT, engine=engine, axes=EAGER | {"m": models(*names)})
    assert offline(project).run().statuses("m") == dict.fromkeys(names, "supported")


@slow
def test_discovery_adds_the_architectures_that_a_plugin_registers(project):
    project.env |= PLANTED | {"PLANTED_OWN_MODELS": "1"}
    assert project.command("init", "--discover", *project.options).returncode == 0
    file = project.root / "more-matrices/cpu_plugin_architectures.yaml"
    assert [case.settings().model for case in loader.load(file).cases] == ["miniature:Qwen3ForCausalLM"]
    assert "# AcmeForCausalLM: {model: YOUR_CHECKPOINT}" in file.read_text()
