"""The page's view of speed."""

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.builders import run, timed_case

pytestmark = pytest.mark.browser


def night(number, graphs):
    slow = timed_case("FULL", "NONE", {4: graphs, 8: graphs * 2})
    slow.speed.slower_twice = ["decode of 8"] if graphs < 100 else []
    cases = timed_case("NONE", "NONE", {4: 100, 8: 200}), timed_case("NONE", "VLLM_COMPILE", {4: 150, 8: 300}), slow
    return run(*cases, night=number)


@pytest.mark.parametrize("width", [1280, 360])
def test_figures_trends_the_fastest_setting_and_a_regression(visit, width):
    tab = visit(render([night(0, 400), night(1, 410), night(2, 50)]), width=width)
    view = tab.locator("#speed")
    expect(tab.locator("#headline")).to_have_text("1 regression")
    expect(view.locator(".pattern")).to_have_text("300 tok/s in a batch of 8, the most of 3")
    slow = view.get_by_role("cell").filter(has_text="0.50 times eager")
    expect(slow.locator("mark")).to_have_text(
        [
            "Decode of 4 takes 8.20 times as long (410 → 50.0 tok/s)",
            "Decode of 8 takes 8.20 times as long (820 → 100 tok/s)",
            "Graphs make this slower in a batch of 4, 8",
        ]
    )
    expect(slow.get_by_role("img")).to_have_accessible_name(
        "Decode throughput by night: 800 tok/s, 820 tok/s, 100 tok/s"
    )
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    slow.get_by_role("link").click()
    expect(tab.get_by_role("dialog")).to_contain_text("8100 ± 1.0%80")
