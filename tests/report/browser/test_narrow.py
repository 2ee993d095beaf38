"""The page on phones and tablets, and with long labels."""

import functools
import itertools

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.browser.pages import expect_uncovered, follow, shown, wheel
from tests.report.builders import case, run, speed

pytestmark = pytest.mark.browser

AXES = {
    "backend": ("FLASH_ATTN", "FLASHINFER_MLA"),
    "model": ("HuggingFaceTB/SmolLM2-135M-Instruct", "tiny"),
    "compilation_mode": ("VLLM_COMPILE", "STOCK_TORCH_COMPILE"),
    "kv_cache_dtype": ("bfloat16", "fp8_e4m3"),
    "cudagraph_mode": ("FULL_AND_PIECEWISE", "FULL_DECODE_ONLY"),
}
# Each word, of letters and digits, that is drawn on more than one line.
BROKEN_WORDS = """root => {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range(), broken = new Set();
    for (let node; (node = walker.nextNode()); ) {
        for (const word of node.data.matchAll(/[a-z0-9]+/gi)) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) broken.add(word[0]);
        }
    }
    return [...broken];
}"""


@functools.cache
def long_labels():
    rows = [dict(zip(AXES, labels, strict=True)) for labels in itertools.product(*AXES.values())]
    cases = [case(axes=row | {"device": device}, speed=speed()) for row in rows for device in ("cuda", "rocm")]
    return render([run(*cases)])


@pytest.mark.parametrize("width", [360, 820, 1280])
def test_no_label_breaks_within_a_word_and_the_last_column_can_be_reached(visit, width):
    tab = visit(long_labels(), width=width)
    follow(tab, "Matrices")
    assert tab.locator("main").evaluate(BROKEN_WORDS) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    shown(tab).first.focus()
    for _ in range(3):
        tab.keyboard.press("ArrowRight")
        expect_uncovered(tab.locator(".cell:focus"))


@pytest.mark.parametrize(("width", "height"), [(360, 700), (740, 360)], ids=["upright", "sideways"])
def test_a_phone_keeps_the_filters_in_reach_and_most_of_its_screen_for_cells(visit, width, height):
    tab = visit(long_labels())
    tab.set_viewport_size({"width": width, "height": height})
    follow(tab, "Matrices")
    wheel(tab, 500)
    for control in ("[name=search]", "[name=device]", "[name=status]", "#axes-button", ".clear", "#shown"):
        expect_uncovered(tab.locator(control))
    assert tab.locator("#filters").bounding_box()["height"] < height / 6
    tab.click("#axes-button")
    tab.get_by_label("tiny").check()
    expect(shown(tab)).to_have_count(32)


def test_the_keyboard_does_not_go_under_a_phones_filters(visit):
    tab = visit(long_labels(), width=360)
    shown(tab).nth(40).focus()
    for _ in range(5):
        tab.keyboard.press("ArrowUp")
        expect_uncovered(tab.locator(".cell:focus"))


def test_a_phone_shows_every_column_of_the_speed_grid(visit):
    tab = visit(long_labels(), width=360)
    follow(tab, "Speed")
    rights = tab.locator(".speeds td").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert len(rights) == 64
    assert max(rights) <= 360
