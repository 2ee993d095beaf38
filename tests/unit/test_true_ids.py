"""A case runs what its id says."""

import pytest

from harness.matrix import loader
from harness.matrix.yaml_file.source import MatrixError
from tests.unit.builders import plan_on


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "m.yaml").write_text("axes:\n  device: cuda\n" + text)
        return loader.load(path)

    return load


@pytest.mark.parametrize(
    ("text", "models"),
    [
        ("", ["option"]),
        ("model: org/a", ["option"]),
        ("  model: [org/a, org/b]", ["org/a", "org/b"]),
        ("  model-tag: [org/a]", ["org/a"]),
        ("  size: {any: {}, big: {model: org/a}, pasted: {engine: {model: org/b}}}", ["option", "org/a", "org/b"]),
        ("include: [{model: org/a}, {seed: 1, engine: {model: org/b}}]", ["option", "org/a", "org/b"]),
    ],
)
def test_the_model_option_replaces_no_model_that_an_id_stands_for(load, text, models):
    assert [plan_on(case, 80, model="option").model for case in load(text).cases] == models


@pytest.mark.parametrize(
    ("first", "second", "setting"),
    [
        ("  dtype: [float16]", "  v: {a: {engine: {dtype: bfloat16}}}", "engine.dtype"),
        ("  v: {a: {engine: {dtype: bfloat16}}}", "  dtype: [float16]", "engine.dtype"),
        ("  v: {a: {env: {A: 1}}}", "  w: {b: {env: {A: 2}}}", "env.A"),
        ("  model: [org/a]", "  v: {a: {model: org/b}}", "model"),
        ("  workload: [lora]", "  v: {a: {workload: {run: text}}}", "workload.run"),
        ("  entrypoint: [server]", "  v: {a: {entrypoint: offline}}", "entrypoint"),
        ("  v: {a: {compile_cache: warm}}", "  w: {b: {compile_cache: any}}", "compile_cache"),
        ("  cudagraph_mode: [FULL]", "  v: {a: {engine: {-cc.cudagraph_mode: NONE}}}", "cudagraph_mode"),
        ("  backend: [FA2]", "  attention_backend: [TRITON_ATTN]", "backend"),
        ("  backend: [FA2]", "  v: {a: {engine: {-ac.flash_attn_version: 3}}}", "flash_attn_version"),
        ("  spec_tokens: [3]", "  v: {a: {engine: {speculative_config: null}}}", "engine.speculative_config"),
        ("  dtype: [float16]", "include: {seed: 1, engine: {dtype: bfloat16}}", "engine.dtype"),
        ("  seed: [1]", "include: {model: org/a, engine: {model: org/b}}", "model"),
    ],
)
def test_a_label_that_another_would_override_is_a_mistake_at_the_later_line(load, first, second, setting):
    with pytest.raises(MatrixError, match=rf"^\S*m.yaml:4: .* sets \S*{setting} to .* did not run; [^\n]*$"):
        load(f"{first}\n{second}")


@pytest.mark.parametrize(
    ("text", "engines"),
    [
        ("  seed: [1]\nengine: {seed: 2}", [{"seed": 1}]),
        ("  seed: [1]\n  v: {a: {engine: {seed: 1}}}", [{"seed": 1}]),
        ("  seed: [1, 2]\n  v: {a: {engine: {seed: 1}}}\nexclude: {seed: 2}", [{"seed": 1}]),
        ("  v: {a: {engine: {x.a: 1}}}\n  w: {b: {engine: {x.b: 2}}}", [{"x": {"a": 1, "b": 2}}]),
        ("  v: {a: {engine: {seed: 1}}}\nexclude: {v: a}\ninclude: {engine: {seed: 3}}", [{"seed": 3}]),
    ],
)
def test_settings_that_leave_every_label_true_are_merged(load, text, engines):
    assert [case.settings().engine for case in load(text).cases] == engines


@pytest.mark.parametrize(
    ("label", "top", "axis", "mode"),
    [
        ("attention_backend: [TRITON_ATTN]", "{-ac.backend: FLASH_ATTN}", "backend", "TRITON_ATTN"),
        ("v: {a: {engine: {-cc.level: 0}}}", "{-cc.mode: 3}", "compilation_mode", "NONE"),
    ],
)
def test_a_label_wins_over_another_spelling_of_its_mode_at_the_top(load, label, top, axis, mode):
    (case,) = load(f"  {label}\nengine: {top}").cases
    assert getattr(plan_on(case, 80).engine.modes, axis) == mode


@pytest.mark.parametrize("axis", ["dtype: {float16, bfloat16}", "model: {org/a: , org/b: }", "workload: {text, lora}"])
def test_a_list_in_braces_would_set_nothing_and_is_a_mistake(load, axis):
    with pytest.raises(MatrixError, match=r"m.yaml:3: these variants set nothing.*; write \[\S+, \S+\]"):
        load(f"  {axis}")
