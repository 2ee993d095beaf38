"""A scalar stays the text that was typed under our own keys, and has YAML's type in data that we only pass on."""

import pytest

from harness.matrix.yaml_file import source

DATA = "{name: 1, model: 2.5, reason: true, env: {a: 1}, packages: {b: [off]}, deep: [{Name: 3, versions: {c: 4}}]}"
TYPED = {
    "name": 1,
    "model": 2.5,
    "reason": True,
    "env": {"a": 1},
    "packages": {"b": [False]},
    "deep": [{"Name": 3, "versions": {"c": 4}}],
}
SETTINGS = ["%s", "axes: {v: {label: {%s}}}", "include: [{%s}]", "include: {%s}", "AXES: {engine: {call: {%s}}}"]
SETTINGS += ["devices: {engine: {%s}}"]


@pytest.fixture
def read(tmp_path):
    """The value under the key `x`, wherever that is."""

    def find(data):
        if isinstance(data, dict) and "x" in data:
            return data["x"]
        (only,) = data.values() if isinstance(data, dict) else data
        return find(only)

    def read(text):
        (tmp_path / "m.yaml").write_text(text)
        return find(source.read(tmp_path / "m.yaml").data)

    return read


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(
    "place",
    [
        "engine: {additional_config: {x: %s}}",
        "Engine: {<<: {hf_overrides: {x: %s}}}",
        "call: {kwargs: {x: %s}}",
        "prepare: {a: {args: [{x: %s}]}}",
        "then: {a: {kwargs: {x: %s}}}",
        "assign: {config.additional_config: {x: %s}}",
        "stubs: {'a:b': {returns: {x: %s}}}",
        "late: {stubs: {'a:b': {value: {x: %s}}}}",
        "check: {values: {result: {x: %s}}}",
    ],
)
def test_data_that_is_passed_on_is_left_alone(read, settings, place):
    # As text, since 1 == True.
    assert repr(read(settings % place % DATA)) == repr(TYPED)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(
    "place", ["env: {x: %s}", "late: {env: {x: %s}}", "check: {env: {x: %s}}", "requires: {packages: {x: %s}}"]
)
def test_our_own_keys_keep_the_text(read, settings, place):
    assert read(settings % place % "1.10") == "1.10"


def test_a_models_name_is_text_for_a_drafter_too(tmp_path):
    (tmp_path / "m.yaml").write_text("model: 007\nengine: {speculative_config: {model: 008}}")
    assert source.read(tmp_path / "m.yaml").data == {"model": "007", "engine": {"speculative_config": {"model": "008"}}}
