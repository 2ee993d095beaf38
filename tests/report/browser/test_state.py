"""A view is in its link, and Back undoes one thing each time."""

import pytest
from playwright.sync_api import expect

from tests.report.browser.pages import WRONG, cell, fragment_of, shown, wait_for_fragment

pytestmark = pytest.mark.browser

SIGHT = """() => ({
    fields: [...new FormData(document.getElementById("filters"))],
    chips: document.getElementById("chosen").textContent,
    cells: [...document.querySelectorAll("#matrices .cell:not([hidden], [hidden] *)")].map(cell => cell.id),
    folds: [...document.querySelectorAll("details[open] > summary")].map(summary => summary.textContent),
    panel: document.querySelector("dialog[open] .case")?.textContent,
})"""


def test_a_view_opens_from_its_link_as_it_was(visit):
    tab = visit()
    tab.get_by_text("Show 4").click()
    tab.select_option("[name=device]", "cuda")
    tab.select_option("[name=status]", "any failure")
    tab.click("#axes-button")
    tab.get_by_label("float16", exact=True).check()
    tab.keyboard.press("Escape")
    tab.get_by_role("searchbox").fill('"NVIDIA A100", illegal + & # ? %')
    shown(tab).click()
    tab.get_by_text("Traceback", exact=True).click()
    tab.wait_for_function("location.hash.includes('traceback')")
    before = tab.evaluate(SIGHT)
    assert (len(before["cells"]), before["folds"]) == (1, ["Show 4", "Traceback"])
    tab.get_by_role("button", name="Copy link").click()
    link = tab.evaluate("navigator.clipboard.readText()")
    assert link == tab.url

    tab = visit(fragment="#" + link.partition("#")[2])
    expect(tab.get_by_role("dialog")).to_be_visible()
    assert tab.evaluate(SIGHT) == before
    expect(shown(tab)).to_be_in_viewport()


@pytest.mark.parametrize(
    ("fragment", "place"), [("#?status=crashed", "#filters"), ("#environments?device=cpu", "#environments-title")]
)
def test_a_link_scrolls_to_what_it_names_whether_opened_or_pasted(visit, fragment, place):
    tab = visit(fragment=fragment)
    expect(tab.locator(place)).to_be_in_viewport()
    tab = visit()
    expect(tab.locator(place)).not_to_be_in_viewport()
    tab.goto(tab.url + fragment)
    expect(tab.locator(place)).to_be_in_viewport()
    assert shown(tab).count() < 47


def test_each_step_back_undoes_one_thing_in_the_menus_and_the_grids(visit):
    tab = visit()
    steps = [
        lambda: tab.select_option("[name=device]", "cuda"),
        lambda: tab.get_by_role("searchbox").press_sequentially("illegal"),
        lambda: (tab.click("#axes-button"), tab.get_by_label("bfloat16").check(), tab.keyboard.press("Escape")),
        lambda: tab.get_by_role("link", name="Clear").click(),
    ]
    sights = [tab.evaluate(SIGHT)]
    for step in steps:
        step()
        sights.append(tab.evaluate(SIGHT))
    assert [len(sight["cells"]) for sight in sights] == [47, 36, 4, 2, 47]
    for sight in reversed(sights[:-1]):
        tab.go_back()
        assert tab.evaluate(SIGHT) == sight
    tab.go_forward()
    assert tab.evaluate(SIGHT) == sights[1]


def test_the_menus_are_right_after_coming_back_from_a_log_or_a_reload(visit, tmp_path):
    tab = visit()
    (tmp_path / "log.txt").write_text("a log")
    tab.select_option("[name=status]", "crashed")
    before = tab.evaluate(SIGHT)
    tab.goto((tmp_path / "log.txt").as_uri())
    for come_back in (tab.go_back, tab.reload):
        come_back()
        assert tab.evaluate(SIGHT) == before
        expect(shown(tab).first).to_be_in_viewport()


def test_what_was_undone_by_hand_leaves_no_step_for_back(visit):
    tab = visit()
    tab.select_option("[name=device]", "cuda")
    for close in (lambda: tab.keyboard.press("Escape"), tab.get_by_role("button", name="Close").click):
        cell(tab, WRONG).click()
        expect(tab.get_by_role("dialog")).to_be_visible()
        close()
        wait_for_fragment(tab, "#?device=cuda")
    tab.get_by_role("searchbox").press_sequentially("fa")
    for _ in "fa":
        tab.keyboard.press("Backspace")
    wait_for_fragment(tab, "#?device=cuda")
    tab.go_back()
    assert (fragment_of(tab), shown(tab).count()) == ("", 47)


def test_typing_on_while_a_step_is_taken_back_loses_nothing(visit):
    tab = visit()
    typing = """box => ["x", "", "crashed"].forEach(text => {
        box.value = text;
        box.dispatchEvent(new Event("input", {bubbles: true}));
    })"""
    tab.get_by_role("searchbox").evaluate(typing)
    wait_for_fragment(tab, "#?search=crashed")
    expect(shown(tab)).to_have_count(4)
    tab.go_back()
    expect(shown(tab)).to_have_count(47)


def test_a_section_link_keeps_the_filter(visit):
    tab = visit(fragment="#?device=cpu")
    tab.get_by_role("link", name="Legend").click()
    expect(tab.locator("#legend")).to_be_in_viewport()
    assert (fragment_of(tab), shown(tab).count()) == ("#legend?device=cpu", 9)


def test_a_filter_for_what_this_report_lacks_shows_in_its_menu_and_is_explained(visit):
    tab = visit(fragment="#?device=tpu&axis=dtype=int4")
    expect(tab.locator("[name=device]")).to_have_value("tpu")
    expect(tab.locator("#nothing li")).to_contain_text(["matches device=tpu", "matches dtype=int4"])
    tab.get_by_role("button", name="Remove dtype=int4").click()
    tab.select_option("[name=device]", "all")
    expect(shown(tab)).to_have_count(47)


def test_the_theme_is_remembered_for_the_next_report_but_prints_light(visit):
    tab = visit(color_scheme="light")
    ink = "getComputedStyle(document.body).color"
    light = tab.evaluate(ink)
    tab.get_by_role("button", name="Light / dark").click()
    dark = tab.evaluate(ink)
    tab.reload()
    assert tab.evaluate(ink) == dark != light
    tab.emulate_media(media="print")
    assert tab.evaluate(ink) == light
    expect(tab.locator(".cell:visible")).to_have_count(47)

    tab.emulate_media(media="screen")
    tab.get_by_role("button", name="Light / dark").click()
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate(ink) == dark, "switching back should follow the system again"


def test_the_page_works_where_it_is_refused_the_storage(visit, tmp_path):
    page = visit().url.rpartition("/")[2]
    frame = visit(f'<iframe sandbox="allow-scripts" src="{page}" width=1200 height=800></iframe>').frames[1]
    frame.get_by_role("button", name="Light / dark").click()
    expect(frame.locator("html")).to_have_attribute("data-theme", "dark")
    frame.select_option("[name=status]", "crashed")
    expect(shown(frame)).to_have_count(4)
