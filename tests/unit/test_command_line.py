"""A pasted command, or a list of flags, under `engine`."""

import pytest

from harness.matrix.yaml_file import amend
from harness.matrix.yaml_file.source import MatrixError
from tests.unit.test_typos import load

GRAPHS = {"compilation_config": {"cudagraph_mode": "FULL_DECODE_ONLY"}}
ONE_LINE = (
    "vllm serve acme/small --tensor-parallel-size 2 "
    """--compilation-config '{"cudagraph_mode": "FULL_DECODE_ONLY"}'"""
)
LINES = [
    "ACME_FAST=1 ACME_NOTE='a b' \\",
    "vllm serve acme/small \\  ",
    "  -tp 2 \\",
    """  --compilation-config '{"cudagraph_mode": "FULL_DECODE_ONLY"}'""",
]


def settings_of(engine, before="axes: {device: cpu}\n"):
    return load(f"{before}engine: {engine}\n").cases[-1].settings()


@pytest.mark.parametrize("comment", ["", "  # It's the vendor's: as published"])
def test_a_line_is_taken_as_it_is_pasted(comment):
    settings = settings_of(ONE_LINE + comment)
    assert (settings.model, settings.engine) == ("acme/small", {"tensor_parallel_size": 2, **GRAPHS})


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("style", ["", "|\n  ", ">-\n  "])
def test_continued_lines_and_leading_variables_in_each_style_of_yaml(style, newline):
    text = "\ufeffengine: " + style + "\n  ".join(LINES) + "\nenv: {OTHER: 1, ACME_FAST: 1}\naxes: {device: cpu}\n"
    settings = load(text.replace("\n", newline)).cases[0].settings()
    assert (settings.model, settings.engine) == ("acme/small", {"tensor_parallel_size": 2, **GRAPHS})
    assert settings.env == {"OTHER": "1", "ACME_FAST": "1", "ACME_NOTE": "a b"}


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        (
            '["--max-model-len", "4096", "--enable-prefix-caching"]',
            {"max_model_len": 4096, "enable_prefix_caching": True},
        ),
        ("[--max-model-len, 4K, --revision, 0123456]", {"max_model_len": 4096, "revision": "0123456"}),
        ("\n- --seed 3\n- --no-enable-lora\n- --block-size=32", {"seed": 3, "enable_lora": False, "block_size": 32}),
        ("[-cc, {cudagraph_mode: FULL_DECODE_ONLY}]", GRAPHS),
        ("""['--compilation-config {"cudagraph_mode": "FULL_DECODE_ONLY"}']""", GRAPHS),
        ("-cc.cudagraph_mode=FULL_DECODE_ONLY", GRAPHS),
        ("-cc.custom_ops+ a -cc.custom_ops+ b", {"compilation_config": {"custom_ops": ["a", "b"]}}),
        ("--cudagraph-capture-sizes 1 2 4 -O3", {"cudagraph_capture_sizes": [1, 2, 4], "optimization_level": 3}),
        ("--max-model-len -1 --seed 1 --seed 1", {"max_model_len": -1, "seed": 1}),
        ("--acme-depth 3 --acme-fusion --port 8000", {"acme_depth": 3, "acme_fusion": True, "port": 8000}),
        ("""--additional-config '{"a": "b; #c: d"}'""", {"additional_config": {"a": "b; #c: d"}}),
        (
            '|\n  # A note\n  export A=1\n  vllm serve -sc \'{\n  "method": "mtp"}\'',
            {"speculative_config": {"method": "mtp"}},
        ),
        ("[]", {}),
    ],
)
def test_flags_mean_what_their_mapping_means(typed, plain):
    assert settings_of(typed).engine == plain


@pytest.mark.parametrize(
    "typed",
    [
        "vllm serve --enforce-eager acme/small",
        "/opt/bin/vllm serve --seed 1 acme/small",
        "python3 -m vllm.entrypoints.openai.api_server --model acme/small",
        "[vllm, serve, acme/small]",
    ],
)
def test_the_model_is_found_wherever_vllm_takes_it(typed):
    assert settings_of(typed).model == "acme/small"


def test_a_variant_an_included_case_and_a_device_take_a_command_too():
    command = f"A=1 {ONE_LINE}"
    matrix = load(
        f"axes:\n  device: cpu\n  v:\n    a:\n      engine: {command}\n"
        f"include:\n  - engine: {command}\n    seed: 1\n"
        f"devices:\n  cpu:\n    engine: {command}\n"
    )
    for block in (*(case.settings() for case in matrix.cases), matrix.file.devices["cpu"]):
        assert (block.model, block.env, block.engine["tensor_parallel_size"]) == ("acme/small", {"A": "1"}, 2)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("vllm serve m --max-modle-len 4", "did you mean 'max_model_len'"),
        ("vllm serve m --max-model-len", "'--max-model-len' needs a value"),
        ("vllm serve m --seed 1 2", "'2' belongs to no option"),
        ("vllm serve m --seed 1 --seed 2", "given twice"),
        ("vllm serve m -tp 1 --tensor-parallel-size 2", "given twice"),
        ("vllm serve m > log 2>&1 &", "leave out '>'"),
        ("vllm serve m --tokenizer 'a", "quote that is not closed"),
        ("vllm serve m --tokenizer \u201ca\u201d", "curly quotes"),
        ("vllm serve $MODEL", "is not expanded"),
        ("docker run vllm", "this starts with 'docker'"),
        ("A=1 vllm serve m\nenv: {A: 2}", "'A' has one value in the command"),
        ('vllm serve m -cc {"mode": 3}', "write 'engine: |'"),
        pytest.param("vllm serve " + "x" * 100_000, "over the limit", id="long"),
    ],
)
def test_a_mistake_in_a_command_is_named_with_its_line(typed, words):
    with pytest.raises(MatrixError) as caught:
        settings_of(typed)
    assert str(caught.value).startswith(f"/nowhere/m.yaml:{2 + typed.count('env:')}: ")
    assert words in str(caught.value)


def test_a_secret_in_a_command_stays_out_of_a_message():
    with pytest.raises(MatrixError) as caught:
        settings_of("vllm serve m --seed 1 HF_TOKEN=hf_abcdefgh123")
    assert "abcdefgh" not in str(caught.value)


def test_rules_can_be_added_to_a_file_with_a_pasted_line():
    text = f"axes: {{device: cpu}}\nengine: {ONE_LINE}\n"
    assert amend.with_rules(text, [{"status": "supported"}]) == f"{text}\nexpect:\n  - status: supported\n"
