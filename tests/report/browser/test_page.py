"""The page in Chromium, opened from a file."""

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from harness.results.merge import merge
from tests.report.browser.pages import SERIOUS_FINDINGS, WRONG, cell, shown
from tests.report.builders import case, cut_off, marked_up, run

pytestmark = pytest.mark.browser


def test_the_page_leads_with_the_regression_and_opens_its_evidence(visit):
    tab = visit()
    expect(tab.locator("h2").first).to_have_text("1 regression, 4 other failed cases, 1 blocked case")
    expect(tab.locator("#changes h3")).to_have_text(["Regressions 1", "Fixed 1"])
    expect(tab.locator("#environments dd", has=tab.locator("mark")).first).to_have_text("0.35.0 was 0.32.0")
    tab.locator("main a:visible").first.click()
    dialog = tab.get_by_role("dialog")
    expect(dialog.locator("del")).to_have_text("is")
    expect(dialog.locator("ins")).to_have_text("Paris")
    for text in ("7.25 nats below", "FLASH_ATTN", "Failing since 2026-03-06", "3.4 s", "0.50 GiB", "step 39 took"):
        expect(dialog).to_contain_text(text)
    assert tab.url.endswith(f"#{WRONG}")
    dialog.get_by_role("button", name="Copy", exact=True).first.click()
    assert tab.evaluate("navigator.clipboard.readText()") == "vllm-matrix run matrices/graphs.yaml -k case-10"
    tab.go_back()
    expect(dialog).to_be_hidden()


def test_the_headline_breaks_only_between_its_phrases_on_a_phone(visit):
    lines = """headline => {
        const walker = document.createTreeWalker(headline, NodeFilter.SHOW_TEXT), range = new Range(), lines = {};
        for (let node; (node = walker.nextNode()); ) {
            for (let at = 0; at < node.length; at++) {
                range.setStart(node, at);
                range.setEnd(node, at + 1);
                const top = Math.round(range.getBoundingClientRect().top);
                lines[top] = (lines[top] ?? "") + node.data[at];
            }
        }
        return Object.values(lines).map(line => line.trim()).filter(Boolean);
    }"""
    headline = visit(width=360).locator("#headline")
    assert headline.evaluate(lines) == ["1 regression,", "4 other failed cases,", "1 blocked case"]


def test_filters_hold_together(visit):
    tab = visit()
    form = tab.get_by_role("search")
    form.locator("[name=device]").select_option("cuda")
    expect(shown(tab)).to_have_count(36)
    expect(tab.locator(".matrix:visible")).to_have_count(1)
    expect(tab.locator(".column:visible")).to_have_count(4)
    form.locator("[name=status]").select_option("any failure")
    expect(shown(tab)).to_have_count(5)
    form.get_by_role("button", name="Axis").click()
    form.get_by_label("float16", exact=True).check()
    expect(shown(tab)).to_have_count(2)
    form.get_by_label("bfloat16").check()
    form.get_by_role("searchbox").fill("Illegal a100")
    expect(shown(tab)).to_contain_text(["crashed", "crashed"])
    form.get_by_role("button", name="Remove dtype=float16").click()
    expect(form.locator("output")).to_have_text("1 of 47 shown")
    form.get_by_role("link", name="Clear").click()
    expect(shown(tab)).to_have_count(47)


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 360)])
def test_axe_finds_nothing_serious_and_nothing_overflows(visit, axe_source, theme, width):
    tab = visit(fragment="#?axis=dtype=bfloat16", width=width, color_scheme=theme)
    tab.click("#axes-button")
    tab.evaluate(axe_source)
    assert tab.evaluate(SERIOUS_FINDINGS, "html") == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    tab.keyboard.press("Escape")
    cell(tab, WRONG).click()
    expect(tab.get_by_role("dialog")).to_be_visible()
    assert tab.evaluate(SERIOUS_FINDINGS, "html") == []
    assert tab.get_by_role("dialog").evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")


def test_the_grid_reads_without_javascript(visit):
    tab = visit(java_script_enabled=False)
    cells = {" ".join(text.split()) for text in shown(tab).all_inner_texts()}
    assert {
        "↳ fallback ran cudagraph NONE",
        "✓ supported contract config only",
        "✗ crashed since 2026-03-04",
        "… not run left out by the budget",
        "○ skipped",
    } <= cells
    assert tab.get_by_role("search").is_hidden()


def test_a_runner_that_never_reported_keeps_its_column(visit):
    h100, a100 = (run(case(), runner=name, gpu=name) for name in ("h100", "a100"))
    tab = visit(render([merge([h100], ["a100"])], baseline=merge([h100, a100])))
    expect(tab.locator("#verdict")).to_contain_text("Runner a100 is missing")
    expect(tab.locator(".column")).to_have_text(["cuda a100", "cuda h100"])
    expect(shown(tab)).to_have_text(["… not run regression missing", "✓ supported"])
    tab.locator("#changes a").first.click()
    expect(tab.get_by_role("dialog")).to_contain_text("The runner a100 never reported.")


def test_a_night_that_went_wrong_says_so_with_the_phase_of_what_was_cut_off(visit):
    tab = visit(render([run(case(), cut_off({"n": "1"}), problems=["cuda 1 is gone from the query"])]))
    expect(tab.locator("#verdict")).to_contain_text("The run failed 1 of 2 cases ran · 1 cut off cuda 1 is gone")
    expect(tab.locator("#cut-off li")).to_contain_text("In the build phase, after 95 s. Cut off by the time budget")
    expect(shown(tab).last).to_contain_text("in the build phase")
    tab.locator("#cut-off a").click()
    expect(tab.get_by_role("dialog")).to_contain_text("CutOff in the build phase")


def test_markup_stays_text(visit):
    tab = visit(render([marked_up(0), marked_up()]))
    tab.locator(".cell").first.click()
    for place in ("#verdict", "#changes", "#failures", ".matrix", "#environments", "dialog del", "dialog pre"):
        expect(tab.locator(place).first).to_contain_text('</script><img src=x onerror="window.hacked=1">')
    assert tab.locator("img, a[href^=javascript]").count() == 0
    assert tab.evaluate("window.hacked") is None


def test_a_run_that_has_only_begun_has_a_page(visit):
    tab = visit(render([run(case("not_run"), finished=None).model_copy(update={"environments": []})]))
    expect(tab.locator("#headline")).to_have_text("Not finished: 1 case not run")
    shown(tab).click()
    expect(tab.get_by_role("dialog")).to_contain_text("not read back")
