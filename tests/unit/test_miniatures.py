"""A miniature's name, the real configuration that it may come from, and the rule that shrinks a configuration."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.child.miniatures import shapes
from harness.child.protocol.fetch import ModelFolder
from harness.judging.failure import Unavailable
from harness.models import FetchedModels, ModelRequest
from harness.models.description import describe
from harness.models.miniature import make_miniature

LLAMA_70B = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
}


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Returns the model and the job that would make it."""
    monkeypatch.chdir(tmp_path)

    def made(name, task="text"):
        jobs = []

        def run_job(job):
            jobs.append(job)
            (tmp_path / "miniature.json").write_text('{"architecture": "A", "config": {}, "scheme": ""}')
            return ModelFolder(str(tmp_path), None)

        return make_miniature(ModelRequest(name, None, True, tmp_path, tmp_path, task), run_job), *jobs

    return made


def saved(content):
    Path("real").mkdir()
    Path("real/config.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return "miniature:./real"


@pytest.mark.parametrize(
    ("name", "task", "architecture", "scheme"),
    [
        ("miniature:Qwen3MoeForCausalLM", "text", "Qwen3MoeForCausalLM", ""),
        ("Miniature: LlamaForCausalLM + W8A8 ", "text", "LlamaForCausalLM", "w8a8"),
        ("miniature:auto", "audio", "WhisperForConditionalGeneration", ""),
    ],
)
def test_a_name_gives_the_architecture_and_the_scheme(make, name, task, architecture, scheme):
    model, job = make(name, task)
    assert (job.architecture, job.scheme, job.real_config) == (architecture, scheme, None)
    assert model.name == f"miniature:{architecture}" + f"+{scheme}" * bool(scheme)


def test_another_name_is_left_to_the_other_sources(make):
    assert make("acme/miniature") == (None,)


def test_a_script_gets_the_folder_and_a_stored_case_gets_the_name(make):
    model, _ = make("miniature:LlamaForCausalLM")
    models = FetchedModels({"model": model.folder}, by_folder={model.folder: model})
    assert models.portable(models.engine) == {"model": "miniature:LlamaForCausalLM"}
    assert models.portable(models.engine, for_vllm=True) == {"model": model.folder}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_real_configuration_is_read_as_it_was_saved_and_loses_what_could_run_code(make, encoding):
    extra = {
        "_attn_implementation": "acme/kernel",
        "quantization_config": {"bits": 4},
        "limit": {"__float__": "Infinity"},
    }
    text = json.dumps(LLAMA_70B | extra, indent=2).replace("\n", "\r\n")
    _, job = make(saved(text.encode(encoding)))
    assert job.real_config == LLAMA_70B | {"limit": float("inf")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"a": 1,\n}', "config.json:3: this is not valid JSON"),
        (b"\xff\x00\xfe", "is not valid JSON"),
        (b"[" * 100_000, "is not valid JSON"),
        (b" " * 2**21, "is larger than 1,048,576 bytes"),
        ([], "does not name its architecture"),
        ({"architectures": [3]}, "does not name its architecture"),
        (LLAMA_70B | {"auto_map": {"AutoConfig": "evil.Config"}}, "asks for remote code"),
        (LLAMA_70B | {"text_config": {"auto_map": {"AutoConfig": "evil.Config"}}}, "asks for remote code"),
        (LLAMA_70B | {"num_hidden_layers": 10**9}, "the limit is 1,000"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_configuration_is_refused_before_any_job_runs(make, content, message):
    with pytest.raises(Unavailable, match=message):
        make(saved(content))
    assert not Path("miniature.json").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [("miniature:", "name an architecture"), ("miniature:A+int3", "use one of w8a8"), ("miniature:./no", "not exist")],
)
def test_a_bad_name_is_refused(make, name, message):
    with pytest.raises(Unavailable, match=message):
        make(name)


def shrunk(real):
    class Config(SimpleNamespace):
        def to_dict(self):
            return vars(self)

    return shapes.miniature_config(SimpleNamespace(config_class=Config, __name__="AcmeForCausalLM"), real)


@pytest.mark.parametrize(("given", "hidden_size"), [({}, 16 * 128), ({"head_dim": 128}, 256)])
def test_the_head_size_and_the_ratio_of_heads_are_kept(given, hidden_size):
    small = shrunk(LLAMA_70B | given)
    assert (small["num_attention_heads"], small["num_key_value_heads"], small["hidden_size"]) == (16, 2, hidden_size)
    assert (small["num_hidden_layers"], small["intermediate_size"]) == (2, 384)


def test_each_kind_of_layer_and_the_experts_of_one_token_are_kept():
    kinds = {"layer_types": (["sliding"] * 3 + ["full"]) * 20, "mlp_layer_types": ["dense"] + ["sparse"] * 79}
    experts = {"n_routed_experts": 256, "num_experts_per_tok": 8, "n_shared_experts": 1, "n_group": 8, "topk_group": 4}
    small = shrunk(LLAMA_70B | kinds | experts | {"sliding_window": 4096})
    assert small["layer_types"] == ["sliding", "sliding", "full", "full"]
    assert small["mlp_layer_types"] == ["dense", "sparse", "sparse", "sparse"]
    assert [small[name] for name in (*experts, "sliding_window")] == [32, 8, 1, 4, 2, 32]


@pytest.mark.parametrize(
    ("config", "family"),
    [
        ({"sliding_window": 4096, "use_sliding_window": False}, "Dense"),
        ({"sliding_window": 4096}, "Sliding window"),
        ({"num_local_experts": 8, "sliding_window": 128}, "Mixture of experts"),
        ({"num_local_experts": 0, "mamba_d_state": 16}, "State space and linear attention"),
        ({"n_routed_experts": 8, "kv_lora_rank": 512}, "Latent attention"),
        ({"architectures": ["BertModel"]}, "Pooling"),
        ({"architectures": ["GPT2LMHeadModel"]}, "Dense"),
    ],
)
def test_a_models_family_follows_from_the_kernels_that_it_needs(tmp_path, config, family):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_70B | config))
    assert describe(str(tmp_path)) == {"architecture": (LLAMA_70B | config)["architectures"][0], "family": family}
