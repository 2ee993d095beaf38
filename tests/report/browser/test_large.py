"""A run that is longer and wider than the screen."""

import functools
from collections import Counter

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.browser.pages import expect_uncovered, shown
from tests.report.builders import case, large, run

pytestmark = pytest.mark.browser


@functools.cache
def long_page():
    return render([large(1000)])


def test_totals_follow_the_filter_and_the_verdict_does_not(visit):
    tab = visit(fragment="#?device=cpu")
    graphs, plugin = (tab.locator(".matrix .tally").nth(number).locator("li:visible") for number in (0, 1))
    expect(graphs).to_have_text(["✓ 2 of 23 supported", "↳ 4 of 8 fallback"])
    expect(plugin).to_have_text(["◆ 1 leaked", "■ 1 blocked", "… 1 not run"])
    expect(tab.locator("#totals li:visible").first).to_have_text("✓ 2 of 24 supported")
    expect(tab.locator("#verdict")).to_contain_text("These totals are of the whole run", use_inner_text=True)
    tab.get_by_role("link", name="Clear").click()
    expect(graphs.first).to_have_text("✓ 23 supported")
    expect(tab.locator("#filtered")).to_be_hidden()


def test_show_n_shows_all_n(visit):
    before, after = ([case(status, {"n": str(n)}) for n in range(130)] for status in ("supported", "crashed"))
    tab = visit(render([run(*after, night=1)], run(*before)))
    for section, summary in (("#changes", "Show 122 more"), ("#failures", "Show 130")):
        tab.get_by_text(summary).click()
        expect(tab.locator(f"{section} a.case")).to_have_count(130)
        tab.locator(f"{section} a.case").last.click()
        expect(tab.locator("dialog .case")).to_contain_text("n=129")
        tab.keyboard.press("Escape")


def test_a_group_says_what_its_cases_share_and_leads_to_them(visit):
    tab = visit()
    expect(tab.locator("#failures-title")).to_have_text("Failures 7 cases with 4 causes")
    expect(tab.locator(".pattern").first).to_contain_text(
        "All 4 have device=cuda, backend=TRITON_ATTN and cudagraph_mode=FULL. Every such case fails this way."
    )
    tab.get_by_role("link", name="See them in the grids").click()
    expect(shown(tab)).to_contain_text(["crashed"] * 4)
    expect(tab.locator("#shown")).to_have_text("4 of 47 shown")
    expect_uncovered(shown(tab).first)
    expect(tab.locator("#chosen")).to_contain_text("an illegal memory access")


def test_headings_stay_over_their_columns_down_and_across(visit):
    tab = visit(long_page(), "#?axis=dtype=a", width=800)
    far = shown(tab).nth(304)
    far.evaluate("cell => cell.scrollIntoView({block: 'center', inline: 'end'})")
    heading = tab.get_by_role("columnheader", name="npu")
    for each in (far, heading, far.locator("xpath=../..").get_by_role("rowheader").first):
        expect_uncovered(each)
    assert tab.locator(".rows").evaluate("rows => rows.scrollLeft") > 0
    assert heading.bounding_box()["x"] == pytest.approx(far.locator("xpath=..").bounding_box()["x"], abs=1)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 800

    far.focus()
    for key in [*["ArrowUp"] * 14, *["ArrowLeft"] * 4]:
        tab.keyboard.press(key)
    expect_uncovered(tab.locator(".cell:focus"))


@pytest.mark.parametrize("width", [1280, 360])
def test_filtering_from_far_down_leaves_the_results_in_view(visit, width):
    tab = visit(long_page(), width=width)
    shown(tab).nth(900).scroll_into_view_if_needed()
    tab.get_by_role("searchbox").press_sequentially("crashed")
    expect(shown(tab)).to_have_count(Counter(one.status for one in large(1000).cases)["crashed"])
    expect_uncovered(shown(tab).first)
    place = tab.get_by_role("searchbox").bounding_box()
    tab.keyboard.type(" xpu dtype=b")
    expect_uncovered(shown(tab).first)
    assert tab.get_by_role("searchbox").bounding_box() == place


def test_every_cell_opens_its_own_evidence(visit):
    tab = visit(long_page())
    for number in (0, 99, 100, 999):
        anchor = shown(tab).nth(number).get_attribute("id")
        tab.evaluate("id => { location.hash = id }", anchor)
        expect(tab.get_by_role("dialog")).to_contain_text(anchor.removeprefix("m::"))
        expect(shown(tab).nth(number)).to_be_in_viewport()
