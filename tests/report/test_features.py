"""The feature table of support.md, where a green cell must be true."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness.matrix.vocabulary import FAILING, NO_VERDICT, STATUSES
from harness.report import marks
from harness.results import store
from harness.results.merge import merge
from harness.results.migrate import migrate
from tests.report import support_tables
from tests.report.builders import MARKUP, MODES, case, known, run, saved
from tests.report.support_tables import support

HEADING = "### Features by graph mode"
WORKLOADS = {"Text generation": "text", "LoRA adapters": "lora", "Sleep mode": "sleep", "Custom checks": "checks"}


def ran(workload, status="supported", mode="FULL", axes=None, **fields):
    """A case on the `workload` axis. One that did not work finished nothing."""
    finished = [workload] if status in ("supported", "fallback") else []
    given = {"workloads": finished, "requested": MODES | {"cudagraph_mode": mode}}
    return case(status, {"workload": workload, "cudagraph_mode": mode, **(axes or {})}, **given | fields)


def tables(*nights):
    return support_tables.tables("Features", *nights)


def column(*cases):
    """Each workload's cell, for cases of one device and mode."""
    return {WORKLOADS[title]: cell for title, cell in tables(run(*cases))["cuda"][1:]}


def test_features_go_down_and_modes_across_with_the_server_apart():
    results = run(
        ran("text", "crashed", axes={"entrypoint": "server"}),
        ran("acme", mode="auto"),
        ran("lora", "fallback"),
        ran("lora", mode="NONE"),
        ran("text", axes={"entrypoint": "offline"}),
    )
    assert tables(results)["cuda"] == [
        ["Feature", "NONE", "FULL", "auto"],
        ["Text generation", "", "✓ supported", ""],
        ["LoRA adapters", "✓ supported", "↳ fallback: ran cudagraph NONE", ""],
        ["acme", "", "", "✓ supported"],
        ["Text generation, through the OpenAI server", "", "✗ crashed", ""],
    ]


def test_the_mode_and_the_entrypoint_need_no_axis():
    served = case(workloads=["text", "serving"], evidence={"entrypoint": "server"})
    assert tables(run(served))["cuda"] == [
        ["Feature", "FULL"],
        ["Text generation, through the OpenAI server", "✓ supported"],
        ["Chat, streaming and aborts, through the OpenAI server", "✓ supported"],
    ]


@pytest.mark.parametrize("status", STATUSES)
def test_a_lone_case_shows_its_status(status):
    cells = column(ran("lora", status), ran("text"))
    assert cells["lora"].startswith(f"{marks.SYMBOLS[status]} {marks.WORDS[status]}")
    assert cells["text"] == "✓ supported"


@pytest.mark.parametrize("status", sorted(FAILING | {"rejected", "fallback"}))
def test_one_other_verdict_takes_the_tick_from_a_cell(status):
    cell = column(ran("lora", matrix="a"), ran("lora", status, matrix="b"), ran("lora", matrix="c"))["lora"]
    assert cell.startswith(f"{marks.SYMBOLS[status]} 1 {marks.WORDS[status]}")
    assert cell.endswith("; 2 supported")
    assert "✓" not in cell


@pytest.mark.parametrize("status", sorted(NO_VERDICT))
def test_a_case_without_a_verdict_is_counted_and_leaves_the_tick(status):
    assert column(ran("lora", status, matrix="a"), ran("lora")) == {"lora": f"✓ 1 supported; 1 {marks.WORDS[status]}"}


def test_the_worst_status_leads():
    cases = [ran("lora", status, matrix=status) for status in ("skipped", "rejected", "crashed", "wrong_output")]
    assert column(*cases) == {"lora": "≠ 1 wrong output; 1 crashed; 1 rejected; 1 skipped"}


@pytest.mark.parametrize(
    ("fields", "mark"),
    [
        ({"simulated": True}, "simulated"),
        ({"steps_not_run": {"mixed batch": "one request at a time"}}, "partial workload"),
        ({"flaky": True}, "flaky"),
        ({"outcome": "failed"}, "unexpected"),
    ],
)
def test_a_mark_shows_even_if_only_one_case_has_it(fields, mark):
    marked = ran("lora", **fields)
    assert column(marked) == {"lora": f"✓ supported (*{mark}*)"}
    assert column(ran("lora", matrix="a"), marked) == {"lora": f"✓ 2 supported (*{mark} in 1*)"}


def test_one_unverified_case_takes_the_tick_from_its_cell():
    cases = ran("lora", matrix="a"), ran("lora", unverified=["output"])
    assert column(*cases) == {"lora": "? 1 unverified; 1 supported"}


def test_a_known_failure_excuses_no_other():
    cases = known(axes={"workload": "lora"}), ran("lora", "wrong_output")
    assert column(*cases) == {"lora": "≠ 1 wrong output; 1 crashed (*known failure*)"}


def test_a_failed_case_makes_none_of_its_workloads_green():
    assert column(case("wrong_output", workloads=["text", "lora"])) == dict.fromkeys(["text", "lora"], "≠ wrong output")
    assert column(ran("lora", "crashed", workloads=["checks"])) == dict.fromkeys(["lora", "checks"], "✗ crashed")


@pytest.mark.parametrize(("finished", "unfinished"), [([], ["text", "lora"]), (["text"], ["lora"])])
def test_a_case_that_stopped_early_counts_against_what_it_did_not_finish(finished, unfinished):
    evidence = {"workloads_unfinished": unfinished}
    stopped = case("crashed", workloads=finished, evidence=evidence, arguments={"enable_sleep_mode": True})
    assert column(stopped, ran("lora")) == {"text": "✗ crashed", "lora": "✗ 1 crashed; 1 supported"}


def test_neither_an_argument_nor_a_variant_makes_a_feature_green():
    variant = case(axes={"workload": "lora"}, workloads=["text"], arguments={"enable_lora": True})
    assert column(variant, ran("sleep", matrix="a")) == {"text": "✓ supported", "sleep": "✓ supported"}


def test_older_results_ran_text_offline_whatever_their_variants_are_called():
    worked = case(axes={"workload": "short", "entrypoint": "server"}, judgement={"reference": "transformers"})
    old = worked, case("crashed", {"workload": "long"})
    migrate(worked)
    assert HEADING not in support(run(*old))
    text = "✗ 1 crashed: only with workload long; 1 supported"
    assert column(*old, ran("lora", matrix="a")) == {"text": text, "lora": "✓ supported"}


@pytest.mark.parametrize("fields", [{"stage": "config"}, {"stage": "call"}, {"contract": True}])
def test_only_engine_cases_count(fields):
    assert column(ran("lora", **fields), ran("sleep")) == {"sleep": "✓ supported"}


def test_each_device_and_runner_has_its_table_unless_it_skipped_everything():
    others = ran("lora", axes={"device": "cpu"}), ran("lora", "skipped", axes={"device": "npu"})
    night = merge([run(ran("lora"), *others, runner="new"), run(ran("lora", "crashed"), runner="old", gpu="A100")])
    assert {heading: rows[1] for heading, rows in tables(night).items()} == {
        "cuda · new": ["LoRA adapters", "✓ supported"],
        "cuda · old": ["LoRA adapters", "✗ crashed"],
        "cpu": ["LoRA adapters", "✓ supported"],
    }


def test_a_case_that_only_the_baseline_has_is_not_green():
    before = run(case(workloads=["lora"]), ran("sleep", stage="config"), ran("text"))
    assert tables(before, run(ran("text"), night=1))["cuda"] == [
        ["Feature", "FULL"],
        ["Text generation", "✓ supported"],
        ["LoRA adapters", "… not run (*missing*)"],
    ]


def test_text_alone_has_no_feature_table():
    assert HEADING not in support(run(ran("text"), case("crashed", arguments={"enable_lora": True})))
    assert HEADING not in support(store.load(min(Path(__file__).with_name("samples").iterdir())))


def test_the_command_writes_the_table_above_the_grids(command, tmp_path):
    assert command("report", saved(run(ran("lora")), tmp_path / "a"), "--out=out")[0] == 0
    headings = re.findall(r"^### .*", Path("out/support.md").read_text(), re.MULTILINE)
    assert headings == [HEADING, "### m", "### Measured on", "### Legend"]


def test_markup_stays_text():
    text = support(run(ran(MARKUP, "fallback", mode=MARKUP, axes={"device": MARKUP}, fallbacks=[MARKUP])))
    section = text[text.index(HEADING) : text.index("\n### m\n")]
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(section)
    assert page.count("&gt; [a](https://x.example) **b** | `c` _d_ {{ 7*7 }}") == 4
    assert set(re.findall(r"<(\w+)", page)) == {"h3", "p", "h4", "table", "thead", "tbody", "tr", "th", "td"}
