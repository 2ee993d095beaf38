"""Text that YAML would read differently from what was meant gives what was meant, or a message with its line."""

import re
from pathlib import Path

import pytest

from harness.judging.failure import RequirementNotMet
from harness.matrix import loader
from harness.matrix.yaml_file import source
from tests.unit.builders import plan_on


def load(text):
    return loader.from_source(source.parse(text.encode(), Path("/nowhere/m.yaml")))


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("engine:\n  --enable-sleep-mode:", "'enable_sleep_mode' has no value; write 'true'"),
        ("engine: {enable-sleep-mode, seed: 1}", "'enable-sleep-mode' has no value"),
        ("engine: {compilation_config: {use_inductor: }}", "'use_inductor' has no value"),
        ("  v: {a: {engine: {enable_lora: }}}", "'enable_lora' has no value"),
        ("include: {enable_lora: }", "'enable_lora' has no value"),
        ("devices: {cpu: {engine: {enable_lora: }}}", "'enable_lora' has no value"),
        ("prove:\n  preemption:", "'preemption' has no value"),
        ("engine: {enforce_eager: disabled}", "takes true or false, not 'disabled'"),
        ("engine: {tensor_parallel_size: true}", "takes a number, not True"),
        ("env: {CUDA_VISIBLE_DEVICES: 0,1}", "quote that value"),
        ("env: {VLLM_PLUGINS: ascend, other}", "'other' has no value"),
        ("env: { VLLM_PLUGINS: ascend, other }", "'other' has no value"),
        ("env: {A: \u00e9, B: , other , C: d}", "'other' has no value"),
        ("engine: {additional_config: {ids: 0,1}}", "'1' has no value"),
        ("env:\n  export X: 1", "without 'export'"),
        ("env:\n  $X: 1", "cannot be set as an environment variable"),
        ("  max_model_len: [4,096, 8,192]", "write 4096 for one"),
        ("  max_model_len: [16,384]", "write 16384 for one"),
        ("  max_model_len: [512, 1,500]", "write 1500 for one"),
        ("  gpu_memory_utilization: [0,5, 0,9]", "write 0.5 for one"),
        ("engine: {cudagraph_capture_sizes: [1,024]}", "write 1024 for one"),
        ("engine:\n  max_num_seqs: 1,024", "write one number without commas"),
        ("env:\n  HF_TOKEN: ${HF_TOKEN}", "is not expanded"),
        ("env: {HF_TOKEN: ${HF_TOKEN}}", "is not expanded"),
        ('env: {A: "${{ vars.A }}"}', "is not expanded"),
        ("env:\n  LD_LIBRARY_PATH: /opt/lib:$LD_LIBRARY_PATH", "is not expanded"),
        ("engine:\n  download_dir: $(pwd)/models", "is not expanded"),
        ("model: $MODELS/small", "is not expanded"),
        ("  model: ['${MODEL}']", "is not expanded"),
        ("requires: {packages: [vllm>=0.11]}", "not a package's name"),
        ("expect: {status: crashed, versions: vllm<0.12}", "not a package's name"),
        ("requires:\n  device: cuda, rocm", "a list needs brackets"),
        ("devices:\n  cuda:\n    visible_env: A_CARDS, B_CARDS", "a list needs brackets"),
        ("devices: {cuda: {visible_env: $A_CARDS}}", "is not one name"),
        ("devices:\n  cuda:\n    tuning_env: A_ B_", "a list needs brackets"),
        ("engine:\n  lora_target_modules: q_proj, k_proj", "write [q_proj, k_proj]"),
        ("engine:\n  --kv-cache-dtype-skip-layers: 0 1", "write [0, 1]"),
        ("  dtype: [float16\uff0cbfloat16]", "fullwidth comma"),
        ("  cudagraph_mode: \uff26\uff35\uff2c\uff2c", "did you mean 'FULL'"),
        ("env:\n  A: 1\u200b", "zero width space"),
    ],
)
def test_a_setting_that_would_mean_something_else_is_a_mistake_at_its_line(typed, words):
    with pytest.raises(source.MatrixError) as caught:
        load(f"axes:\n  device: cuda\n{typed}\n")
    line = 3 + typed.count("\n")
    assert [each for each in str(caught.value).splitlines() if f"m.yaml:{line}: " in each and words in each]


@pytest.mark.parametrize(
    ("typed", "engine"),
    [
        ("quantization: null", {"quantization": None}),
        ("enforce_eager: 'no'", {"enforce_eager": False}),
        ("revision: 0123456", {"revision": "0123456"}),
        ("revision: 12345e6", {"revision": "12345e6"}),
        ("cudagraph_capture_sizes: [1,64,128,256,512]", {"cudagraph_capture_sizes": [1, 64, 128, 256, 512]}),
        ("cudagraph_capture_sizes: [16, 384]", {"cudagraph_capture_sizes": [16, 384]}),
        ("chat_template: !!str ${x}", {"chat_template": "${x}"}),
        ("api_key: pa$SWORD", {"api_key": "pa$SWORD"}),
    ],
)
def test_an_argument_gives_what_was_meant(typed, engine):
    assert load(f"axes: {{device: cuda}}\nengine:\n  {typed}").cases[0].settings().engine == engine


def test_a_variable_gives_what_was_meant():
    assert load("axes: {device: cuda}\nenv: { A : , B: }").cases[0].settings().env == {"A": None, "B": None}
    (case,) = load("axes: {device: cuda}\nenv:\n  A: 0,1\n  B: ~/cache\n  C: !!str $ORIGIN/lib").cases
    env = plan_on(case, 80).environment()
    assert [env[name] for name in "ABC"] == ["0,1", f"{Path.home()}/cache", "$ORIGIN/lib"]


CLEAN = """\
engine:
  seed: 1
  additional_config: {a: 1, b: 2}
env:
  A: b
axes:
  device: [cpu, cuda]
  dtype:
    - float16
    - bfloat16
expect:
  - when: {dtype: float16}
    status: crashed
"""


@pytest.mark.parametrize(("character", "name"), [("\t", "tab"), ("\u00a0", "no-break space")])
def test_a_tab_or_no_break_space_in_place_of_any_space_changes_nothing_or_is_named(character, name):
    def meaning(text):
        return [(case.id, case.as_written(), case.rules()) for case in load(text).cases]

    for spaces in [*re.finditer(" ", CLEAN), *re.finditer("  +", CLEAN)]:
        text = CLEAN[: spaces.start()] + character * len(spaces[0]) + CLEAN[spaces.end() :]
        try:
            outcome = meaning(text)
        except source.MatrixError as error:
            outcome = str(error)
        assert name in outcome if isinstance(outcome, str) else outcome == meaning(CLEAN), text


@pytest.mark.parametrize(
    ("typed", "line"),
    [
        ("axes: {device: cuda}\nrequires: {device: cdua}", 2),
        ("axes: {device: [cuda, custom]}\nrequires:\n  device:\n  - rocm\n  - cdua", 5),
        ("axes:\n  device: cuda\n  v: {a: {requires: {device: cdua}}}", 3),
        ("axes: {device: cpu}\ninclude:\n- {device: cuda, requires: {device: cdua}}", 3),
    ],
)
def test_a_misspelt_required_device_is_a_mistake_and_no_skip(typed, line):
    with pytest.raises(source.MatrixError, match=rf"m.yaml:{line}: unknown device 'cdua'; did you mean 'cuda'"):
        load(typed)


def test_only_a_matrix_for_custom_devices_may_require_one_that_is_not_installed():
    assert load("axes: {device: [cpu, custom]}\nrequires: {device: [acme, Ascend]}").cases
    assert load("axes: {device: cpu}\ndevices: {acme: }\nrequires: {device: acme}").cases
    with pytest.raises(source.MatrixError, match="unknown device 'acme'"):
        load("axes: {device: cpu}\nrequires: {device: acme}")


def test_a_required_custom_device_is_any_that_is_not_built_in():
    built_in, added = load("axes: {device: [cuda, acme]}\ndevices: {acme: }\nrequires: {device: custom}").cases
    assert plan_on(added, 8).units
    with pytest.raises(RequirementNotMet, match="needs the device custom"):
        plan_on(built_in, 8)
