"""The support tables on the page, after following a link and scrolling."""

import functools

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.browser.pages import SERIOUS_FINDINGS, expect_uncovered, follow, settle, shown, wheel
from tests.report.builders import MARKUP, run
from tests.report.support_tables import miniature, vendor

pytestmark = pytest.mark.browser


@functools.cache
def vendor_page():
    return render([vendor()])


def table(tab, topic, device):
    return tab.locator(f"[data-topic={topic}] .card", has=tab.get_by_role("heading", name=device))


@pytest.mark.parametrize("width", [1280, 360])
def test_a_cell_leads_to_exactly_its_cases_and_back(visit, width):
    tab = visit(vendor_page(), width=width)
    follow(tab, "Support")
    wheel(tab, 200)
    link = table(tab, "features", "npu").locator("tr", has_text="LoRA adapters").get_by_role("link").last
    expect(link).to_contain_text("1 wrong output only with dtype float16 1 supported")
    link.scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    link.click()
    expect(shown(tab)).to_have_text(["✓ supported", "≠ wrong output"])
    expect_uncovered(shown(tab).last)
    expect(tab.locator("#chosen button")).to_have_text("LoRA adapters · FULL_DECODE_ONLY · npu \N{MULTIPLICATION SIGN}")
    tab.reload()
    expect(shown(tab)).to_have_count(2)
    tab.go_back()
    settle(tab)
    assert link.bounding_box()["y"] == pytest.approx(top, abs=3)


@pytest.mark.parametrize("width", [1280, 360])
def test_ninety_models_are_folded_by_family_without_hiding_that_some_fail(visit, axe_source, width):
    tab = visit(vendor_page(), width=width)
    follow(tab, "Support")
    models = table(tab, "models", "npu")
    expect(models).to_contain_text("Attention backend: FLASH_ATTN.")
    assert models.bounding_box()["height"] < 600
    family = models.locator("summary", has_text="Mixture of experts")
    expect(family).to_have_text("Mixture of experts ✗ 1 crashed ✓ 18 supported")
    family.click()
    models.locator("tr", has_text="Architecture01").get_by_role("link").last.click()
    expect(tab.get_by_role("dialog")).to_contain_text("model=miniature:Architecture01")
    tab.keyboard.press("Escape")
    expect_uncovered(tab.locator(".support-cell:focus"))
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    tab.evaluate(axe_source)
    assert tab.evaluate(SERIOUS_FINDINGS, "#support") == []


def test_a_table_is_one_tab_stop_and_has_arrow_keys(visit):
    tab = visit(vendor_page())
    follow(tab, "Support")
    for key in ("Tab", "Tab", "ArrowDown", "ArrowRight"):
        tab.keyboard.press(key)
    row = table(tab, "features", "npu").locator("tr", has_text="LoRA adapters")
    expect(row.get_by_role("link").nth(1)).to_be_focused()


def test_a_link_to_a_cell_that_is_gone_shows_nothing_and_says_so(visit):
    tab = visit(fragment="#?support=constructor")
    expect(tab.locator("#nothing")).to_contain_text("the cell of a support table that the link names")


def test_markup_stays_text(visit):
    cases = (miniature(MARKUP, family=MARKUP, mode=MARKUP, ran={"backend": MARKUP}, matrix=name) for name in "ab")
    tab = visit(render([run(*cases)]))
    tab.locator(".support-cell").click()
    for place in (".support .group", ".support [scope=row]", "#support .card .guide", "#chosen"):
        expect(tab.locator(place)).to_contain_text('</script><img src=x onerror="window.hacked=1">')
    assert tab.locator("img").count() == 0
