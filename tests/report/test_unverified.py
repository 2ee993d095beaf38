"""No format draws an unverified case with a tick, counts it as supported, or calls it fixed."""

import csv
import io
import re
from pathlib import Path

import pytest
from rich.console import Console

from harness import cli
from harness.cli.stored_case import status_and_reason
from harness.report import html, markdown, terminal
from harness.report.content.report import Report
from harness.report.spreadsheet import Spreadsheet
from tests.report.builders import case, run, saved


def unverified(**fields):
    return case(axes={"v": "offload"}, unverified=["cpu_offload_gb"], workloads=["lora"], **fields)


def in_terminal(report):
    console = Console(file=io.StringIO(), width=200)
    console.print(terminal.line(report.tonight.cases[0], kept=False))
    console.print(terminal.summary(report.tonight, Path("out"), Path("out/index.html"), report.changes))
    return console.file.getvalue()


def on_page(report):
    """The visible part, up to the history and the legend, which have a key for every status."""
    page = html.page(report).replace("<wbr>", "")  # That tag only says where a label may wrap.
    return page.partition("<main>")[2].partition('<section id="history"')[0]


@pytest.mark.parametrize("write", [in_terminal, on_page, markdown.summary, markdown.support_table])
def test_there_is_no_tick_and_no_count_of_supported(write):
    text = write(Report([run(case("crashed", {"v": "offload"})), run(unverified(), night=1)]))
    assert re.findall("✓|Fixed|supported", text) == []
    assert "unverified" in text
    assert "cpu_offload_gb" in text


def test_neither_a_diff_nor_a_recheck_calls_it_supported(command, tmp_path):
    crashed = saved(run(case("crashed", {"v": "offload"})), tmp_path / "crashed")
    unproven = saved(run(unverified()), tmp_path / "unproven")
    assert ": crashed -> unverified\n" in command("diff", crashed, unproven)[1]
    assert ": unverified -> crashed\n" in command("diff", unproven, crashed)[1]
    assert status_and_reason(unverified()) == "unverified"


def test_verbose_pytest_does_not_call_it_passed(project):
    project.stand_in({"a": {}})  # Nothing proves the stand-in's `additional_config`.
    verbose = project.run("-v")
    assert (verbose.code, re.findall("PASSED|UNVERIFIED", verbose.output)) == (0, ["UNVERIFIED"])


def test_the_totals_and_the_verdict_count_it_apart():
    report = Report([run(case(), unverified(), case("fallback", {"v": "both"}, unverified=["backend"]))])
    assert report.counts == {"supported": 1, "unverified": 1, "fallback": 1}
    assert (report.verdict.symbol, report.verdict.headline) == ("?", "1 case as expected, 2 cases unverified")


def test_the_csv_has_it_as_a_status_and_as_a_mark():
    spreadsheet = Spreadsheet()
    spreadsheet.add(run(unverified()))
    (row,) = csv.DictReader(io.StringIO(spreadsheet.csv()))
    assert (row["status"], row["outcome"], row["marks"]) == ("unverified", "passed", "unverified")


def test_it_does_not_fail_the_check_of_a_report(tmp_path):
    folder = saved(run(unverified()), tmp_path / "run")
    assert cli.main(["report", folder, f"--out={tmp_path / 'site'}", "--check"]) == 0


def test_a_stored_case_that_only_has_steps_not_run_is_still_supported():
    text = markdown.support_table(Report([run(case(steps_not_run={"prefix cache": "caching is off"}))]))
    assert "✓ supported (*partial workload*)" in text
