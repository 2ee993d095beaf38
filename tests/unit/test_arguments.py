"""Engine arguments as `vllm serve` takes them. tests/engine/test_pasted.py holds these meanings against vLLM's own."""

import pytest

from harness.matrix import loader
from harness.matrix.schema.arguments import plain_arguments
from harness.matrix.yaml_file.source import MatrixError

NGRAM = {"method": "ngram", "num_speculative_tokens": 3}


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "m.yaml").write_text(text)
        return loader.load(path)

    return load


def under_engine(lines):
    return "axes: {device: cpu}\nengine:\n" + "".join(f"  {line}\n" for line in lines.split("\n"))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("max-num-batched-tokens: 16K", {"max_num_batched_tokens": 16384}),
        ("--Max-Model-Len: 25.6k", {"max_model_len": 25600}),
        ("kv_cache_memory_bytes: 2G", {"kv_cache_memory_bytes": 2**31}),
        ("max-model-len: Auto", {"max_model_len": -1}),
        ("-tp: '2'\ndevice-memory-utilization: '.5'", {"tensor_parallel_size": 2, "gpu_memory_utilization": 0.5}),
        ("no-enable-prefix-caching: true", {"enable_prefix_caching": False}),
        ("no-enable-prefix-caching: false", {}),
        ("no_enable_lora: true\nno-acme: true\nno_fusion: 1", {"enable_lora": False, "acme": False, "no_fusion": 1}),
        ("enable-lora: 'False'", {"enable_lora": False}),
        ("quantization: None\nblock-size: None", {"quantization": None, "block_size": None}),
        ("cudagraph-capture-sizes: 8", {"cudagraph_capture_sizes": [8]}),
        ("revision: 1234567\nserved-model-name: 'true'", {"revision": "1234567", "served_model_name": "true"}),
        ("moe-backend: FlashInfer-TRTLLM", {"moe_backend": "flashinfer_trtllm"}),
        ("""speculative-config: '{"method": "ngram", "num_speculative_tokens": 3}'""", {"speculative_config": NGRAM}),
        ("-sc.method: ngram\nspeculative-config.num_speculative_tokens: '3'", {"speculative_config": NGRAM}),
        ("spec-tokens: 3\nspeculative-config: {method: ngram}", {"speculative_config": NGRAM}),
        ("speculative-config: {method: ngram}\nspec-tokens: '3'", {"speculative_config": NGRAM}),
        (
            """kv-transfer-config: '{"a": 80m, "b": "80m \\" 1k"}'""",
            {"kv_transfer_config": {"a": 8e7, "b": '80m " 1k'}},
        ),
        (
            "hf-overrides.Text-Config.a: 1K\nhf-overrides.b+: x,y",
            {"hf_overrides": {"Text-Config": {"a": 1024}, "b": ["x", "y"]}},
        ),
        ("""acme-config: '{"a": 1}'\nacme-size: 16K""", {"acme_config": {"a": 1}, "acme_size": "16K"}),
        ("chat-template: '{{ messages }}'", {"chat_template": "{{ messages }}"}),
        ("disable-log-requests: true", {"disable_log_requests": True}),
    ],
)
def test_a_spelling_of_vllm_serve_is_the_plain_one(load, typed, plain):
    engine = load(under_engine(typed)).cases[0].settings().engine
    assert (engine, plain_arguments(engine)) == (plain, plain)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("max-model-len: 1.5K", "did you mean '1.5k'"),
        ("max-model-len: 16KB", "takes a number such as 8192, 8k or 8K"),
        ("max-num-seqs: 1K", "'max_num_seqs' takes a number, not '1K'"),
        ("max-num-seqs: [1, 2]", "make it an axis"),
        ("dtype: float16, bfloat16", "make it an axis with a list in brackets"),
        ("no-enable-lora: 1", "takes true or false"),
        ("no-enable-prefix-cashing: true", "did you mean 'enable_prefix_caching'"),
        ("speculative-config: ngram", "takes a mapping"),
        ("""speculative-config: "{'method': 'ngram'}" """, "JSON has only double quotes"),
        ("speculative-config: '{\u201cmethod\u201d: 1}'", "curly quotes"),
        ('hf-overrides: \'{"a": ' + "[" * 40 + "]" * 40 + "}'", "32 levels"),
        ('hf-overrides: \'{"a": ' + "[" * 9000 + "'", "32 levels"),
        ("-cc.cudagraph_mode: FUL", "did you mean 'FULL'"),
        ("seed: 1\nmax_model_len: 1\nmax-model-len: 2", "'max_model_len' is given twice"),
        ("enable-lora: true\nno-enable-lora: true", "'enable_lora' is given twice"),
        ("spec-tokens: 1\nspeculative-config: {num_speculative_tokens: 2}", "'num_speculative_tokens' is given twice"),
        ("hf-overrides: {a: 1}\nhf-overrides.b: 2", "given whole and by its keys"),
        ("model: [a, b]", "takes one name"),
    ],
    ids=lambda text: text[:30],
)
def test_what_vllm_would_refuse_or_drop_is_a_mistake_at_its_line(load, typed, words):
    with pytest.raises(MatrixError) as caught:
        load(under_engine(typed))
    assert f"m.yaml:{3 + typed.count(chr(10))}: " in str(caught.value)
    assert words in str(caught.value)


def test_a_pasted_model_is_the_cases_and_a_devices_and_an_axis_still_wins(load):
    pasted = "engine: {model: 1.10, seed: 1}\ndevices: {cpu: {engine: {model-tag: org/b}}}\n"
    matrix = load(pasted + "axes: {device: cpu}\ninclude: {model: org/c}")
    assert [(case.settings().model, case.settings().engine) for case in matrix.cases] == [
        ("1.10", {"seed": 1}),
        ("org/c", {"seed": 1}),
    ]
    assert matrix.file.devices["cpu"].model == "org/b"
    with pytest.raises(MatrixError, match="both under 'engine' and beside it"):
        load(pasted + "model: org/d\naxes: {device: cpu}")


def test_an_axis_may_be_spelt_so_too_and_keeps_its_labels(load):
    matrix = load("""
        engine: {compilation-config: '{"cudagraph_mode": "FULL"}'}
        axes: {device: cpu, max-num-batched-tokens: [16K, 2k, 1]}
        exclude: {--max-num-batched-tokens: 1}
        expect: {when: {max-num-batched-tokens: 2k}, status: fallback, effective: {max-num-batched-tokens: 2048}}
    """)
    assert [(case.id, case.settings().engine["max_num_batched_tokens"]) for case in matrix.cases] == [
        ("max_num_batched_tokens=16K-device=cpu", 16384),
        ("max_num_batched_tokens=2k-device=cpu", 2000),
    ]
    last = matrix.cases[1]
    assert last.rule({}).effective == {"max_num_batched_tokens": 2048}
    assert last.modes(last.settings().engine)["cudagraph_mode"] == "FULL"
