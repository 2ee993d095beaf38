"""Comparing devices and runners, after following a link and scrolling."""

import functools

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.browser.pages import WRONG, cell, expect_uncovered, follow, fragment_of, shown, wheel
from tests.report.builders import RAN, case, known, large, run

pytestmark = pytest.mark.browser

BOTH = "both supported"
VISIBLE_ROWS = """rows => rows.filter(row => row.checkVisibility()).map(row =>
    [...row.children].filter(part => part.checkVisibility())
        .map(part => part.innerText.replace(/\\s+/g, " ").trim()))"""


def choose(tab, *sides):
    follow(tab, "Matrices")
    for side in sides:
        tab.get_by_role("group", name="Compare").get_by_label(side, exact=True).check()


def rows(tab):
    return tab.locator(".rows .row").evaluate_all(VISIBLE_ROWS)


@functools.cache
def three_devices():
    def on(device, name):
        return {"device": device, "n": name}

    piecewise = {"effective": RAN | {"cudagraph_mode": "PIECEWISE"}}
    cases = [case(axes=on("cuda", name)) for name in ("same", "crash", "skip", "absent", "known")]
    cases += [case(axes=on("npu", "same"), simulated=True), case("crashed", on("npu", "crash"))]
    cases += [case("skipped", on("npu", "skip")), known(axes=on("npu", "known"))]
    cases += [case("fallback", on("cuda", "instead")), case("fallback", on("npu", "instead"), **piecewise)]
    cases += [case("crashed", on("cuda", "both")), known(axes=on("npu", "both"))]
    cases += [case("timeout", on("cpu", "same")), case("skipped", on("xpu", "same")), case(matrix="cuda_only")]
    return render([run(*cases)])


@pytest.mark.parametrize("width", [1280, 360])
def test_only_the_rows_that_differ_are_shown_with_both_cells(visit, width):
    tab = visit(three_devices(), width=width)
    expect(tab.locator("#compare label")).to_have_text(["cuda", "npu", "cpu"])
    choose(tab, "cuda")
    expect(tab.locator("#compared")).to_contain_text("Choose two or more")
    expect(shown(tab)).to_have_count(16)
    choose(tab, "npu")
    assert rows(tab) == [
        ["crash", "✓ supported", "✗ crashed"],
        ["skip", "✓ supported", "○ skipped"],
        ["absent", "✓ supported", "no such case"],
        ["known", "✓ supported", "✗ crashed known failure"],
        ["instead", "↳ fallback ran cudagraph NONE", "↳ fallback ran cudagraph PIECEWISE"],
    ]
    summary = "5 of 7 cases differ between cuda and npu. Left out, because only one of them has it: cuda_only."
    expect(tab.locator("#compared")).to_have_text(summary)
    assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_a_filter_keeps_the_other_cell_and_clearing_restores_the_grid(visit):
    tab = visit(three_devices())
    everything = rows(tab)
    choose(tab, "cuda", "npu")
    tab.select_option("[name=status]", "any failure")
    assert rows(tab) == [["crash", "✓ supported", "✗ crashed"]]
    tab.select_option("[name=status]", "timeout")
    expect(tab.locator("#nothing li")).to_have_text("No case that differs meets the other filters.")
    tab.select_option("[name=status]", "all")
    tab.fill("[name=search]", "absent")
    assert rows(tab) == [["absent", "✓ supported", "no such case"]]
    choose(tab, "cpu")
    assert rows(tab) == [["absent", "✓ supported", "no such case", "no such case"]]
    tab.get_by_role("link", name="Clear", exact=True).click()
    assert rows(tab) == everything
    expect(tab.locator("#compare :checked")).to_have_count(0)


def test_runners_of_one_device_are_compared_under_a_second_axis(visit):
    tab = visit()
    choose(tab, "cuda · h100", "cuda · a100")
    assert fragment_of(tab) == "#?compare=cuda@a100&compare=cuda@h100"
    expect(tab.locator("#compared")).to_have_text("6 of 18 cases differ between cuda · a100 and cuda · h100.")
    expect(shown(tab)).to_have_count(12)
    expect(cell(tab, WRONG)).to_be_visible()


def test_an_empty_slot_says_why_under_a_second_axis(visit):
    cases = [case(axes={"device": d, "n": n, "dtype": t}) for d in ("cuda", "npu") for n in "123" for t in "ab"]
    cases[6].status = cases[9].status = "crashed"
    tab = visit(render([run(*cases, case(axes={"n": "1", "dtype": "c"}), case(axes={"n": "4", "dtype": "a"}))]))
    choose(tab, "cuda", "npu")
    assert rows(tab) == [
        ["1", "✓ supported", BOTH, "✓ supported no such case on npu", "✗ crashed", BOTH],
        ["2", BOTH, "✓ supported", "", BOTH, "✗ crashed"],
        ["4", "✓ supported", "", "", "no such case", ""],
    ]


@pytest.mark.parametrize(
    ("query", "summary"),
    [
        ("compare=cuda", "6 of 18 cases differ"),
        ("compare=cuda@h100@vllm_0.34.0&compare=cuda@a100", "6 of 18 cases differ"),
        ("compare=cuda@b200&compare=cpu", "This report has no results of cuda@b200. Choose two or more"),
    ],
)
def test_a_link_from_another_night_compares_what_it_can(visit, query, summary):
    expect(visit(fragment=f"#?{query}").locator("#compared")).to_contain_text(summary)


@pytest.mark.parametrize("width", [1280, 360])
def test_a_comparison_survives_a_reload_and_can_be_ended_far_down_the_page(visit, width):
    results = large(1000)
    statuses = {(one.id.rpartition("-device")[0], one.status) for one in results.cases if one.device in ("cpu", "npu")}
    differing = len(statuses) - 200
    tab = visit(render([results]), width=width)
    choose(tab, "cpu", "npu")
    wheel(tab, 700, turns=2)
    tab.reload()
    expect(shown(tab)).to_have_count(2 * differing)
    chip = tab.get_by_role("button", name="Remove differences between cpu and npu")
    expect_uncovered(chip)
    chip.click()
    expect(shown(tab)).to_have_count(1000)
    tab.go_back()
    expect(tab.locator("#compare :checked")).to_have_count(2)


def test_the_panel_shows_the_same_case_on_the_other_devices(visit):
    tab = visit(three_devices())
    follow(tab, "Matrices")
    tab.select_option("[name=device]", "npu")
    cell(tab, "m::n=crash-device=npu").click()
    others = tab.locator("dialog .others li")
    expect(others).to_have_text(["cuda✓ supported", "cpuno such case"])
    others.get_by_role("link").click()
    expect(others).to_have_text(["npu✗ crashed", "cpuno such case"])


def test_one_device_has_nothing_to_compare(visit):
    expect(visit(render([run(case(), case("skipped", {"device": "npu"}))])).locator("#compare")).to_be_hidden()
