import csv
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness.report import markdown
from harness.report.content.report import Report
from harness.results import archive, store
from tests.report.builders import case, crash, cut_off, large, marked_up, run, saved

OUT = Path("reports/merged")


def rows():
    with (OUT / "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_no_result_is_dropped_from_runners_versions_or_nights(command, tmp_path):
    runs = [
        run(case("timeout"), runner="h100"),
        run(case(), runner="h100", night=1),
        run(case("crashed"), runner="h100", vllm="0.11.0", night=1),
        run(case("skipped"), runner="cpu", gpu=None, night=1),
    ]
    folders = [saved(one, tmp_path / "runs" / str(number)) for number, one in enumerate(runs)]
    assert command("report", "runs", folders[0])[0] == 0
    assert [row["status"] for row in rows()] == ["timeout", "supported", "crashed", "skipped"]
    merged = store.load(OUT)
    versions = {environment.id: environment.packages["vllm"] for environment in merged.environments}
    assert [versions[one.environment] for one in merged.cases] == ["0.32.0", "0.11.0", "0.32.0"]
    table = "| cuda · h100 · vllm 0.11.0 | cuda · h100 · vllm 0.32.0 |\n| --- | --- |\n| ✗ crashed | ✓ supported |"
    assert table in (OUT / "support.md").read_text()
    assert command("report", "runs", "--check")[0] == 1


def test_together_makes_one_table_of_different_days(command, tmp_path):
    days = [saved(run(case(axes={"device": d}), night=n), tmp_path / d) for n, d in enumerate(("cpu", "cuda"))]
    assert command("report", *days, "--together", "--check")[0] == 0
    assert "| cpu | cuda |" in (OUT / "support.md").read_text()


def test_the_archive_keeps_the_latest_nights_once_each(command, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "KEPT_NIGHTS", 2)
    for night in range(3):
        folder = saved(run(case(), night=night), tmp_path / str(night))
        for _ in range(2):
            assert command("report", folder, "--archive=nights")[0] == 0
    assert [file.name[6:14] for file in sorted(Path("nights").iterdir())] == ["20260302", "20260303"]
    assert store.load(OUT / "baseline.json").started.day == 2


def test_logs_are_copied_but_never_from_outside_their_folder(command, tmp_path):
    (tmp_path / "private").write_text("private")
    logs = ["logs/a.log", "../private", str(tmp_path / "private"), "link", "logs/gone.log"]
    folder = Path(saved(run(*(case(axes={"n": str(n)}, log=log) for n, log in enumerate(logs))), tmp_path / "run"))
    (folder / "logs").mkdir()
    (folder / "logs/a.log").write_text("engine log")
    (folder / "link").symlink_to(tmp_path / "private")
    command("report", folder)
    assert [one.log and (OUT / one.log).read_text() for one in store.load(OUT).cases] == ["engine log", *[None] * 4]


def test_a_reproducing_script_goes_wherever_its_log_goes(command, tmp_path):
    scripts = ["logs/a.py", "../private"]
    cases = [case("crashed", {"n": str(n)}, log="logs/a.log", reproducer=path) for n, path in enumerate(scripts)]
    folder = saved(run(*cases), tmp_path / "run")
    Path(folder, "logs").mkdir()
    for name in ("logs/a.log", *scripts):
        Path(folder, name).write_text(name)
    command("report", folder, "--out=first")
    command("report", "first", "--archive=nights")
    kept, outside = store.load(OUT).cases
    assert ((OUT / kept.reproducer).read_text(), outside.reproducer) == ("logs/a.py", None)
    assert Path(kept.reproducer).parent == Path(kept.log).parent
    (night,) = Path("nights").iterdir()
    assert [(one.log, one.reproducer) for one in store.load(night).cases] == [(None, None)] * 2


def test_the_summary_tells_a_runs_problems_whole_and_what_was_cut_off():
    problem = "the query broke " + "and so on " * 50 + "to the end"
    results = run(cut_off(), runner="lab", problems=[problem] * 26, finished=None)
    summary = markdown.summary(Report([results]))
    assert f"- **{problem}**\n\nAnd 2 others." in summary
    assert "### Cut off, or still running (1)" in summary
    assert "| m::device=cuda on lab | in the build phase, after 95 s | CutOff: cut off by the time budget" in summary


def test_the_printed_totals_say_where_they_overlap(command, tmp_path):
    nights = [saved(run(case(status), night=n), tmp_path / status) for n, status in enumerate(("supported", "crashed"))]
    assert command("report", *nights)[1].startswith("✗ 1 regression, 1 failed case; 1 case is in two counts (")


@pytest.mark.parametrize("out", ["run", "other", "docs", "docs/index.html", "."])
def test_nothing_but_an_earlier_report_is_overwritten(command, tmp_path, out):
    for name in ("run", "other"):
        saved(run(case()), tmp_path / name)
    Path("docs").mkdir()
    Path("docs/index.html").write_text("mine")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    assert command("report", "run", "--out", out)[0] == 2
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


def test_a_folder_without_results_is_an_error_unless_runners_are_expected(command):
    Path("empty").mkdir()
    assert command("report", "empty") == (2, "vllm-matrix: empty: no results.json in or below this folder\n")
    code, output = command("report", "empty", "--expect-runner=a,b", "--check")
    assert (code, "2 runners missing" in output) == (1, True)


@pytest.mark.parametrize("name", ["summary.md", "support.md"])
def test_markup_stays_text_in_markdown(command, tmp_path, name):
    command("report", saved(marked_up(0), tmp_path / "a"), saved(marked_up(), tmp_path / "b"))
    text = (OUT / name).read_text()
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    assert "&gt; [a](https://x.example) **b** | `c` _d_ {{ 7*7 }}" in page
    assert not [tag for tag in ("<img", "<a ", "<code", "<h1", "</script", "<strong>b", "<em>d") if tag in page]
    assert not [raw for raw in ("https://", "{{", "\x1b") if raw in text]


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " \r\n=1"])
def test_a_formula_stays_text_in_csv(command, tmp_path, formula):
    command("report", saved(run(case("skipped", {"label": formula}, reason=formula), runner=formula), tmp_path / "a"))
    (row,) = rows()
    assert {row["axis_label"], row["reason"], row["runner"]} == {f"'{formula.strip()}"}


@pytest.mark.parametrize("words", ["diff old new", "report new", "accept new --dry-run", "list matrices"])
def test_no_command_prints_an_engines_text_as_a_command_to_a_ci_service(command, tmp_path, words):
    text = "::error::a ##[group]b"
    Path("matrices").mkdir()
    Path("matrices/m.yaml").write_text(f"description: '{text}'\naxes: {{device: cuda}}\n")
    saved(run(case()), tmp_path / "old")
    saved(run(crash(text), problems=[text]), tmp_path / "new")
    output = command(*words.split())[1]
    assert "group]b" in output
    assert re.findall(r"(?m)^\s*::|##\[", output) == []


def test_the_summary_leaves_out_a_grid_that_it_has_no_room_for(monkeypatch):
    monkeypatch.setattr(markdown, "SUMMARY_BYTES", 5_000)
    summary = markdown.summary(Report([large(500)]))
    assert len(summary.encode()) < 5_000
    assert "The grid of m is too large" in summary
