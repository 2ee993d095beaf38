import random
import subprocess
import sys

import pytest

from harness.matrix.vocabulary import STATUSES
from harness.report import marks
from harness.report.content.grid import layout
from harness.report.content.report import Report
from harness.report.text import plain
from harness.results.merge import merge, nights
from harness.results.record import MatrixInfo
from tests.report.builders import case, crash, known, run


def test_devices_stand_side_by_side_in_the_files_order():
    cases = [case(axes={"device": d, "dtype": t, "size": "1"}) for d in ("cpu", "cuda") for t in ("a", "b")]
    grid = layout(cases, MatrixInfo(path="m", axes={"device": ["cuda", "cpu"], "dtype": ["b", "a"]}))
    assert [column.device for column in grid.columns] == ["cuda", "cpu"]
    assert [row.labels for row in grid.rows] == [("b",), ("a",)]
    assert grid.constant_axes == {"size": "1"}


@pytest.mark.parametrize("seed", range(20))
def test_every_case_has_a_cell_to_itself_whatever_axes_it_lacks(seed):
    dice = random.Random(seed)
    rows = ({a: dice.choice("xyz") for a in ("device", "backend", "p", "q") if dice.random() < 0.9} for _ in range(30))
    cases = list({one.id: one for one in (case(axes=axes) for axes in rows)}.values())
    cells = [cell for row in layout(cases, None).rows for cell in row.cells if cell]
    assert sorted([one.id for one in cell] for cell in cells) == sorted([one.id] for one in cases)


def test_every_status_has_a_symbol_and_a_word_of_its_own():
    for spelling in (marks.SYMBOLS, marks.WORDS, marks.MEANINGS):
        assert len({spelling[status] for status in STATUSES}) == len(STATUSES)


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"status": "fallback", "unverified": ["backend"]}, "unverified"),
        ({"flaky": True}, "flaky"),
        ({"contract": True, "stage": "call"}, "contract"),
        ({"stubs": ["torch_vacc"]}, "stubbed"),
        ({"stage": "config"}, "config only"),
        ({"judgement": {"reference": "eager", "weaker": "no logprobs"}}, "judged less strictly"),
        ({"expected": {"status": "supported", "basis": "source"}}, "expectation from source"),
        ({"steps_not_run": {"prefix cache": "off"}}, "partial workload"),
        ({"outcome": "failed"}, "unexpected"),
    ],
)
def test_a_qualified_pass_is_marked(fields, note):
    assert marks.caveats(case(**fields)) == [note]
    assert note in marks.NOTES


def test_plain_keeps_lines_and_drops_or_spells_out_controls():
    assert plain("\x1b[31mred\x1b[0m\r\n\x1b]8;;x\x07a\x08\x9b\u202e\té") == "red\na\\x08\\x9b\\u202e\té"


def test_the_terminals_imports_do_not_load_jinja():
    code = "import sys, harness.report.terminal; print('jinja2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_failures_with_one_cause_are_grouped_with_what_they_share():
    messages = ("bad read at 0x7f01", "bad read at 0x7fe4", "bad read at 0x1", "signal 9", "signal 11")
    cases = [crash(message, {"backend": message[-2:], "dtype": "float16", "size": "8"}) for message in messages]
    cases.append(case(axes={"backend": "A", "dtype": "bfloat16", "size": "8"}))
    shared = [group.explanation()[:1] for group in Report([run(*cases)]).groups]
    assert shared == [["all 3 have dtype=float16"], [], []]


@pytest.mark.parametrize(
    ("results", "tone", "headline"),
    [
        (run(case(), known(axes={"a": "1"})), "good", "2 cases as expected"),
        (run(case(), case("not_run", {"a": "1"}, left_out="sample")), "good", "1 case as expected"),
        (run(case(), case("not_run", {"a": "1"})), "open", "Not finished: 1 case not run"),
        (run(case(), finished=None), "open", "Not finished"),
        (run(case("skipped")), "open", "No case ran"),
        (run(), "open", "No case ran"),
        (run(case(outcome="failed")), "bad", "1 failed case"),
        (run(case("blocked")), "bad", "1 blocked case"),
        (run(case(), problems=["cuda is absent"]), "bad", "The run failed"),
        (merge([run(case(), runner="a")], ["a", "b"]), "bad", "1 runner missing"),
    ],
)
def test_the_verdict_is_green_only_when_all_is_well(results, tone, headline):
    verdict = Report([results]).verdict
    assert (verdict.tone, verdict.headline) == (tone, headline)


@pytest.mark.parametrize(
    ("statuses", "headline"),
    [
        (("crashed", "timeout", "supported"), "2 regressions"),
        (("crashed", "supported", "crashed"), "1 regression, 1 other failed case"),
        (("skipped", "supported", "crashed"), "1 regression, 1 failed case"),
        (("blocked", "crashed", "blocked"), "2 regressions, 1 other blocked case"),
    ],
)
def test_the_headline_counts_no_case_twice(statuses, headline):
    nights = [("supported", "supported", "crashed"), statuses]
    runs = [run(*(case(status, {"n": str(n)}) for n, status in enumerate(night))) for night in nights]
    assert Report(runs).verdict.headline == headline


def columns(*runs):
    (table,) = Report([merge(runs)]).tables
    return [table.grid.heading(column) for column in table.grid.columns]


def test_other_hardware_or_versions_get_columns_of_their_own():
    assert columns(run(case()), run(case(), gpu="A100")) == ["cuda · A100", "cuda · H100"]
    assert columns(run(case()), run(case(), vllm="0.11.0")) == ["cuda · vllm 0.11.0", "cuda · vllm 0.32.0"]
    assert columns(run(case(), runner="a"), run(case(), runner="b")) == ["cuda · a", "cuda · b"]


def with_plugin(results):
    results.environments[0].packages["plugin"] = "1.0"
    return results


@pytest.mark.parametrize(
    ("other", "names"),
    [
        (with_plugin(run(case(), runner="lab")), ["lab · no plugin", "lab · plugin 1.0"]),
        (run(case("blocked"), runner="lab", gpu=None), ["lab · H100", "lab · no device"]),
        (run(case(), runner="lab", vllm="0.11.0"), ["lab · vllm 0.11.0", "lab · vllm 0.32.0"]),
        (run(case(), gpu="A100"), ["A100", "lab"]),
        (run(case()), ["lab", "unlabelled"]),
    ],
)
def test_only_a_runner_without_a_label_is_called_unlabelled(other, names):
    assert columns(run(case(), runner="lab"), other) == [f"cuda · {name}" for name in names]


def test_cases_that_have_not_run_yet_stand_in_their_runners_column():
    results = run(case(axes={"n": "1"}), runner="lab")
    results.cases.insert(0, case("not_run", {"n": "2"}))
    assert [column.setup_name for column in Report([results]).tables[0].grid.columns] == [""]


def test_shards_share_a_column_and_skips_without_the_device_fold_into_it():
    first, second = case(axes={"n": "1"}), case(axes={"n": "2"})
    idle = run(case("skipped", {"n": "1"}), runner="cpu", gpu=None)
    assert columns(idle, run(first, runner="shard-1"), run(second, runner="shard-2")) == ["cuda"]


def test_a_night_ends_after_twelve_hours_or_when_a_case_is_repeated():
    runs = [run(case()), run(case(), gpu="A100", night=0.1), run(case(), night=0.2), run(case(matrix="n"), night=1)]
    assert nights(reversed(runs)) == [runs[:2], runs[2:3], runs[3:]]
