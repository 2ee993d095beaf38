"""The support tables of models, the KV cache and parallelism, and what every table says that it speaks for."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from harness.matrix.vocabulary import STATUSES
from harness.report.content import support as content
from harness.report.content.report import Report
from harness.report.content.support.table import count_rows
from harness.results.reading import is_red
from tests.report.builders import MARKUP, case, run
from tests.report.support_tables import SIZE, miniature, model_case, section, support, tables, vendor

LLAMA = "LlamaForCausalLM"
NIXL = {"connector": "NixlConnector", "roles": ["prefill", "decode"]}
OFFLOADING = {"connector": "OffloadingConnector", "roles": []}
LOADED = {"loaded": 64, "computed": 1}


def rows(title, *cases):
    return tables(title, run(*cases))["cuda"]


def test_models_are_grouped_by_family_with_their_data_type_and_quantisation():
    assert rows(
        "Models",
        miniature("Qwen3MoeForCausalLM", family="Mixture of experts", asked={"dtype": "float32"}),
        miniature(f"{LLAMA}+w8a8", ran={"quantization": "compressed-tensors"}),
        miniature(LLAMA),
        miniature("./configs/our-70b", architecture=LLAMA),
        model_case("Qwen/Qwen3-0.6B-AWQ", architecture="Qwen3ForCausalLM", family="Dense", ran={"quantization": "awq"}),
    ) == [
        ["Model", "Data type", "Quantisation", "FULL"],
        ["**Dense**", "", "", ""],
        [f"./configs/our-70b, miniature of {LLAMA}", "bfloat16", "", "✓ supported"],
        [f"{LLAMA}, miniature", "bfloat16", "", "✓ supported"],
        [f"{LLAMA}, miniature", "bfloat16", "w8a8", "✓ supported"],
        ["Qwen/Qwen3-0.6B-AWQ, Qwen3ForCausalLM", "bfloat16", "awq", "✓ supported"],
        ["**Mixture of experts**", "", "", ""],
        ["Qwen3MoeForCausalLM, miniature", "float32", "", "✓ supported"],
    ]
    assert "random weights" in section("Models", run(miniature(LLAMA)))
    assert "miniature" not in section("Models", run(model_case("Qwen/Qwen3-0.6B")))


def test_a_case_that_failed_early_joins_its_models_row_or_gets_one_by_its_name():
    cases = miniature(LLAMA, mode="NONE"), miniature(LLAMA, "crashed"), miniature("JambaForCausalLM", "timeout")
    assert rows("Models", *cases, case("blocked"), case("skipped", matrix="a"))[1:] == [
        ["**Dense**", "", ""],
        [f"{LLAMA}, miniature", "✓ supported", "✗ crashed"],
        ["**Family not recorded**", "", ""],
        ["JambaForCausalLM, miniature", "", "◷ timeout"],
        ["Model not recorded", "", "■ blocked"],
    ]


def test_one_quantised_model_does_not_speak_for_the_others():
    text = section("Models", run(miniature(f"{LLAMA}+fp8"), miniature("JambaForCausalLM", "crashed")))
    assert "Quantisation: " not in text


def test_a_fallback_counts_against_what_was_asked_for():
    fell_back = miniature(LLAMA, "fallback", asked={"dtype": "float16"}, ran={"dtype": "bfloat16"}, matrix="a")
    assert rows("Models", miniature(LLAMA), fell_back)[2:] == [
        [f"{LLAMA}, miniature", "bfloat16", "✓ supported"],
        [f"{LLAMA}, miniature", "float16", "↳ fallback: ran dtype bfloat16"],
    ]


def test_the_architectures_do_not_swamp_the_features():
    features = tables("Features", vendor())["npu"]
    assert [row[0] for row in features[1:]] == ["Text generation", "LoRA adapters", "Sleep mode"]
    assert features[1][-1] == "✓ 2 supported"
    assert features[2][-1] == "≠ 1 wrong output: only with dtype float16; 1 supported"
    headings = re.findall(r"^### (.*) by graph mode", support(vendor()), re.MULTILINE)
    assert headings == ["Features", "KV cache", "Parallelism", "Models"]


def test_a_table_without_cases_is_left_out():
    skipped = miniature(LLAMA, "skipped", asked={"tensor_parallel_size": 2}, matrix="a")
    assert re.findall(r"^### (.*) by graph mode", support(run(miniature(LLAMA), skipped)), re.MULTILINE) == ["Models"]
    assert "graph mode" not in support(run(case()))


def test_the_kv_cache_has_a_row_for_each_connector_or_feature_on_each_model():
    assert rows(
        "KV cache",
        miniature(LLAMA, kv_transfer=NIXL, kv_tokens=LOADED, matrix="a"),
        miniature("DeepseekV3ForCausalLM", kv_transfer=NIXL, kv_tokens=LOADED),
        miniature(LLAMA, kv_transfer=OFFLOADING, kv_tokens=LOADED, matrix="b"),
        miniature(f"{LLAMA}+fp8", asked={"kv_cache_dtype": "fp8"}),
        model_case("gpt2", asked={"enable_prefix_caching": True}, cached_tokens=32, architecture="GPT2LMHeadModel"),
        miniature("JambaForCausalLM", ran={"enable_prefix_caching": True, "kv_cache_dtype": "auto"}),
    )[1:] == [
        ["Prefix caching, gpt2 (GPT2LMHeadModel)", "✓ supported"],
        [f"Cache in fp8, {LLAMA} (miniature, fp8&#41;", "✓ supported"],
        [f"Offloading with OffloadingConnector, {LLAMA} (miniature)", "✓ supported"],
        ["Transfer from prefill to decode with NixlConnector, DeepseekV3ForCausalLM (miniature)", "✓ supported"],
        [f"Transfer from prefill to decode with NixlConnector, {LLAMA} (miniature)", "✓ supported"],
    ]


@pytest.mark.parametrize(
    ("title", "given", "why"),
    [
        ("KV cache", {"kv_transfer": NIXL}, "no loaded tokens were recorded"),
        ("KV cache", {"kv_transfer": OFFLOADING, "kv_tokens": {"loaded": 0}}, "no loaded tokens were recorded"),
        ("KV cache", {"asked": {"enable_prefix_caching": True}}, "no cache hit was recorded"),
        ("KV cache", {"axes": {"kv_cache_dtype": "fp8"}}, "its type was not read back"),
        ("Parallelism", {"axes": {"enable_expert_parallel": "true"}}, "enable_expert_parallel was not read back"),
    ],
)
def test_a_passing_case_is_not_green_for_what_it_did_not_show(title, given, why):
    assert rows(title, miniature(LLAMA, **given))[1][1] == f"? unverified: {why}"


def test_a_connector_that_never_started_is_still_in_the_table():
    engine = {"kv_transfer_config": {"kv_connector": "NixlConnector"}}
    crashed = miniature(LLAMA, "crashed", mode="PIECEWISE")
    crashed.settings = {"roles": {"prefill": {"engine": engine}, "decode": {"engine": engine}}}
    worked = miniature(LLAMA, mode="NONE", kv_transfer=NIXL, kv_tokens=LOADED)
    alone = case("blocked", {"connector": "mooncake", "cudagraph_mode": "FULL"})
    assert [row[1:] for row in rows("KV cache", worked, crashed, miniature(LLAMA, "blocked"), alone)[1:]] == [
        ["✓ supported", "✗ crashed", "■ blocked"],
        ["", "", "■ blocked"],
    ]


def test_parallelism_has_a_row_for_each_combination_and_architecture():
    def split(name, status="supported", ran=None, **asked):
        return miniature(name, status, asked=asked, ran=ran, matrix=str(asked))

    assert rows(
        "Parallelism",
        split("Moe", "crashed", data_parallel_size=2, enable_expert_parallel=True),
        split("Dense", "fallback", pipeline_parallel_size=2, ran={"pipeline_parallel_size": 1}),
        split("Dense", tensor_parallel_size=16),
        split("Dense", tensor_parallel_size=2, pipeline_parallel_size=1, enable_expert_parallel=False),
        split("Dense", tensor_parallel_size=1),
    )[1:] == [
        ["Tensor parallel 2, Dense (miniature)", "✓ supported"],
        ["Tensor parallel 16, Dense (miniature)", "✓ supported"],
        ["Pipeline parallel 2, Dense (miniature)", "↳ fallback: ran pipeline_parallel_size 1"],
        ["Data parallel 2 + expert parallel, Moe (miniature)", "✗ crashed"],
    ]


def test_a_table_names_its_backend_and_several_backends_get_rows_of_their_own():
    assert "Attention backend: FLASH_ATTN." in section("Models", run(model_case("a"), model_case("b", "crashed")))
    triton = model_case("a", "crashed", asked={"backend": "TRITON_ATTN"}, matrix="triton")
    unread = model_case("a", ran={"backend": None}, matrix="unread")
    assert rows("Models", model_case("a"), triton, unread) == [
        ["Model", "Attention backend", "FULL"],
        ["a", "TRITON_ATTN", "✗ crashed"],
        ["a", "not recorded", "✓ supported"],
        ["a", "FLASH_ATTN", "✓ supported"],
    ]


def test_the_size_is_the_smallest_that_a_green_case_reached():
    short = model_case("a", mode="NONE", reached=SIZE | {"context": 1023, "batch": 256})
    tiny = model_case("a", "fallback", "PIECEWISE", ran={"cudagraph_mode": "NONE"}, reached=dict.fromkeys(SIZE, 1))
    size = "1,023 tokens of context, 128 requests at once, 2,048 tokens in a step"
    assert f"Size tested: {size}." in section("Models", run(model_case("a"), short, tiny))
    unknown = model_case("b", reached=None), model_case("b", mode="NONE")
    assert [row[:2] for row in rows("Models", model_case("a"), short, *unknown)] == [
        ["Model", "Size tested"],
        ["a", size],
        ["b", "not recorded"],
    ]


def test_a_long_table_of_models_also_gives_the_smallest_size_of_all():
    cases = [miniature(f"A{n}", reached=SIZE | {"context": 500 + n}) for n in range(20)]
    assert "Smallest size tested: 500 tokens of context, 128 requests" in section("Models", run(*cases))
    assert "size tested: not recorded." in section("Models", run(*cases, miniature("B", reached=None)))


@pytest.mark.parametrize("status", ["blocked", "not_run", "skipped", "fallback", "crashed"])
def test_a_model_is_summed_up_as_supported_only_if_it_is_in_every_mode(status):
    (models,) = content.sections(Report([run(miniature(LLAMA, mode="NONE"), miniature(LLAMA, status))]))
    assert count_rows(models.tables[0].rows) == {status: 1}


@pytest.mark.parametrize("seed", range(10))
def test_every_red_case_is_in_the_table_of_models_and_no_cell_hides_a_verdict(seed):
    dice = random.Random(seed)
    asked = [{}, {"dtype": "float16"}, {"backend": "FA3"}, {"tensor_parallel_size": 2}, {"kv_cache_dtype": "fp8"}]
    cases = [
        miniature(dice.choice("AB"), dice.choice(sorted(STATUSES)), asked=dice.choice(asked), matrix=str(number))
        for number in range(40)
    ]
    report = Report([run(*cases)])
    sections = content.sections(report)
    listed = [member.entry.case.name for cell in sections[-1].cells() for member in cell.members]
    assert sorted(listed) == sorted(one.name for one in cases)
    for cell in (cell for one in sections for cell in one.cells()):
        statuses = {member.entry.case.status for member in cell.members} - {"skipped", "not_run", "blocked"}
        assert (cell.status == "supported") == (statuses == {"supported"})
        assert cell.tone == "bad" or not any(is_red(one.entry.case) and one.status != "blocked" for one in cell.members)


def test_evidence_of_another_shape_and_markup_do_no_harm():
    odd = model_case("a", reached=[1], kv_transfer="nixl", kv_tokens=3)
    transfer = {"connector": MARKUP, "roles": []}
    marked = miniature(MARKUP, family=MARKUP, ran={"dtype": MARKUP, "backend": MARKUP}, kv_transfer=transfer)
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(support(run(odd, marked)))
    assert not {"img", "a", "code", "script"} & set(re.findall(r"<(\w+)", page))
