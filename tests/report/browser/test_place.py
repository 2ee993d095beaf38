"""The reader keeps their place and the keyboard's focus, after following a link and scrolling."""

import functools

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.browser.pages import cell, expect_uncovered, follow, settle, shown, wait_for_fragment, wheel
from tests.report.builders import large, run, timed_case

pytestmark = pytest.mark.browser

MIDDLE_CELL = """() => {
    for (let y = 450; ; y += 10) {
        const cell = document.elementFromPoint(innerWidth * 0.7, y).closest(".cell");
        if (cell) return cell.id;
    }
}"""


@functools.cache
def long_page():
    """Its rows are taller than the browser assumes for those that it has not laid out."""
    return render([large(1000, night) for night in range(2)])


def reading_far_down(visit, width=1280):
    """Returns the tab, a cell in the middle of the screen, and a check that this cell is where it was."""
    tab = visit(long_page(), width=width)
    follow(tab, "Matrices")
    wheel(tab, 1500, turns=4)
    middle = cell(tab, tab.evaluate(MIDDLE_CELL))
    top = middle.bounding_box()["y"]

    def expect_same_place():
        settle(tab)
        assert middle.bounding_box()["y"] == pytest.approx(top, abs=3)

    return tab, middle, expect_same_place


@pytest.mark.parametrize("width", [1280, 360])
def test_closing_a_panel_stays_at_its_cell(visit, width):
    tab, middle, expect_same_place = reading_far_down(visit, width)
    for close in (lambda: tab.keyboard.press("Escape"), tab.go_back):
        middle.click()
        expect(tab.locator("dialog")).to_be_visible()
        close()
        wait_for_fragment(tab, "#matrices")
        expect_same_place()
        expect(middle).to_be_focused()


def test_emptying_the_search_box_keeps_the_focus_and_returns_to_the_place(visit):
    tab, _, expect_same_place = reading_far_down(visit)
    tab.click("[name=search]")
    tab.keyboard.press("x")
    tab.keyboard.press("Backspace")
    wait_for_fragment(tab, "#matrices")
    expect_same_place()
    tab.keyboard.type("xpu")
    expect(shown(tab)).to_have_count(200)


@pytest.mark.parametrize("width", [1280, 360])
def test_reload_and_back_return_to_the_same_row(visit, tmp_path, width):
    tab, _, expect_same_place = reading_far_down(visit, width)
    tab.reload()
    expect_same_place()
    tab.select_option("[name=status]", "crashed")
    tab.go_back()
    expect_same_place()
    (tmp_path / "log.txt").write_text("a log")
    tab.goto((tmp_path / "log.txt").as_uri())
    tab.go_back()
    expect_same_place()


def test_reload_and_forward_return_to_a_place_below_the_grids(visit):
    tab = visit(long_page())
    follow(tab, "History")
    wheel(tab, -150)
    top = tab.locator("#history").bounding_box()["y"]
    for come_back in (tab.reload, lambda: (tab.go_back(), settle(tab), tab.go_forward())):
        come_back()
        settle(tab)
        assert tab.locator("#history").bounding_box()["y"] == pytest.approx(top, abs=3)


@pytest.mark.parametrize("link", ["Matrices", "See them in the grids"])
def test_a_link_takes_the_keyboard_with_it(visit, link):
    tab = visit()
    tab.get_by_role("link", name=link).press("Enter")
    tab.keyboard.press("Tab")
    expect(tab.locator("#matrices input").first).to_be_focused()


def cells_reached_by_tab(tab):
    tab.get_by_role("link", name="Clear", exact=True).focus()
    reached = []
    for _ in range(8):
        tab.keyboard.press("Tab")
        reached += tab.locator(".cell:focus, .speeds a:focus").evaluate_all("links => links.map(link => link.hash)")
    return reached


def test_each_grid_is_one_tab_stop_whatever_the_filter(visit):
    cases = [timed_case(mode, "NONE", {8: 100}) for mode in ("NONE", "PIECEWISE", "FULL")]
    first, second, third = (f"#{one.name}" for one in cases)
    tab = visit(render([run(*cases)]))
    assert cells_reached_by_tab(tab) == [first, first]
    tab.locator(".speeds a").first.press("ArrowDown")
    tab.fill("[name=search]", "FULL")
    assert cells_reached_by_tab(tab) == [third, second]


def test_tab_enters_a_grid_where_the_reader_is(visit):
    tab, _, expect_same_place = reading_far_down(visit)
    tab.click("[name=search]")
    # Tab passes the two menus, Axis, Clear and the headings.
    for _ in range(6):
        tab.keyboard.press("Tab")
    expect_same_place()
    expect_uncovered(tab.locator(".cell:focus"))
