"""The panel with a cell's evidence."""

import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from harness.results.merge import merge
from harness.triage.stored_case import find
from tests.report.browser.pages import WRONG, cell, fragment_of, shown, wait_for_fragment
from tests.report.builders import case, evidence, run, saved

pytestmark = pytest.mark.browser


def test_only_a_click_beside_the_panel_closes_it(visit):
    tab = visit(render([run(case())]), "#m::device=cuda")
    dialog = tab.get_by_role("dialog")
    expect(dialog).to_be_visible()
    text, blank, beside = (700, 85), (900, 890), (100, 300)
    for start, end in ((text, beside), (beside, text), (blank, blank)):
        tab.mouse.move(*start)
        tab.mouse.down()
        tab.mouse.move(*end)
        tab.mouse.up()
        assert dialog.is_visible(), (start, end)
    tab.mouse.click(*beside)
    expect(dialog).to_be_hidden()


def double_click(tab, target, between):
    """As a hand does it, with time for the page to answer the first click."""
    target.hover()
    for count in (1, 2):
        tab.mouse.down(click_count=count)
        tab.mouse.up(click_count=count)
        between()


def test_a_double_click_opens_or_closes_the_panel_once(visit):
    tab = visit()
    dialog, first = tab.get_by_role("dialog"), shown(tab).first
    double_click(tab, first, expect(dialog).to_be_visible)
    assert fragment_of(tab) == first.get_attribute("href")
    # The same spot is now beside the panel, with the cell under it.
    for count in (1, 2):
        tab.mouse.down(click_count=count)
        tab.mouse.up(click_count=count)
        wait_for_fragment(tab, "")
    expect(dialog).to_be_hidden()


def test_a_double_click_in_the_panel_still_selects_a_word(visit):
    tab = visit(fragment=f"#{WRONG}")
    tab.locator("dialog section b").first.dblclick()
    assert tab.evaluate("getSelection().toString().trim()") == "WrongToken"


def test_a_link_opens_its_cell_and_the_keyboard_goes_on_from_there(visit):
    tab = visit(fragment=f"#{WRONG}")
    expect(tab.locator("#evidence-title")).to_contain_text("wrong output")
    assert 200 < cell(tab, WRONG).bounding_box()["y"] < 700
    tab.keyboard.press("Escape")
    expect(cell(tab, WRONG)).to_be_focused()
    for key in ("ArrowUp", "ArrowRight", "Enter"):
        tab.keyboard.press(key)
    expect(tab.get_by_role("dialog")).to_contain_text("backend=FA3 cudagraph_mode=PIECEWISE dtype=float16 on h100")


def test_a_failure_offers_its_log_and_script_at_the_top_and_safe_commands(visit, tmp_path):
    failed = case("wrong_output", matrix="it's $(m)", reproducer="logs/a b.py", **evidence(1, wrong=True))
    tab = visit(render([run(failed)]), width=360, folder="last night's #1")
    shown(tab).click()
    script = tab.get_by_role("link", name="Reproduce with vLLM alone")
    for link, address in ((script, "./logs/a%20b.py"), (tab.get_by_role("link", name="whole log"), "./logs/1.log")):
        expect(link).to_be_in_viewport()
        expect(link).to_have_attribute("href", address)
    expect(script).to_have_attribute("download", "reproduce.py")
    copied = []
    for button in tab.locator(".command button").all():
        button.click()
        expect(button).to_have_text("Copied")
        copied.append(shlex.split(tab.evaluate("navigator.clipboard.readText()")))
    subject = [f"{tmp_path}/last night's #1/", failed.name]
    assert copied[0] == ["python", f"{subject[0]}logs/a b.py"]
    assert copied[2:] == [["vllm-matrix", "shrink", *subject, "--out=shrunk"], ["vllm-matrix", "recheck", *subject]]


def test_the_commands_name_the_runner_of_a_case_that_ran_on_several(visit, tmp_path):
    failed = case("crashed", evidence={"no_reproducer": "the model is private"})
    runs = [run(one, runner=runner, gpu=runner) for one, runner in ((case(), "a 1"), (failed, "b 1"))]
    tab = visit(render(runs), "#m::device=cuda@b_1")
    saved(merge(runs), tmp_path)
    *_, results, wanted = shlex.split(tab.locator(".command pre").last.inner_text())
    assert find(Path(results), wanted).record.status == "crashed"
    expect(tab.get_by_role("dialog")).to_contain_text("No script shows this with vLLM alone: the model is private")


@pytest.mark.parametrize(
    "one", [case(), case("blocked"), case("crashed", reproducer="../x.py")], ids=lambda c: c.status
)
def test_nothing_is_offered_that_cannot_be_had(visit, one):
    dialog = visit(render([run(one)]), "#m::device=cuda").get_by_role("dialog")
    expect(dialog).to_be_visible()
    expect(dialog.get_by_role("link")).to_have_count(0)
    assert ("vllm-matrix shrink" in dialog.inner_text()) == (one.status == "crashed")


def test_the_evidence_shows_the_dispatch_the_simulated_mark_and_attachments(visit):
    dispatch = {
        "decode": {"full": 31, "piecewise": 0, "eager": 0},
        "padded_mixed": {"full": 0, "piecewise": 4, "eager": 2},
    }
    files = {"driver <log>": "logs/m/a b.1-driver.txt", "elsewhere": "../secret.txt"}
    one = case(simulated=True, evidence={"dispatch": dispatch, "steps": 37}, facts={"firmware": "<b>7.1"}, files=files)
    tab = visit(render([run(one)]), fragment="#m::device=cuda")
    dialog = tab.get_by_role("dialog")
    expect(dialog.locator("#evidence-title em")).to_have_text("simulated")
    expect(dialog).to_contain_text("says nothing of any hardware")
    steps = dialog.locator("section", has_text="How each kind of step ran")
    expect(steps.locator("thead th")).to_have_text(["steps", "full graph", "piecewise", "eager"])
    expect(steps.locator("tbody tr > *")).to_have_text(["decode", "31", "0", "0", "padded mixed", "0", "4", "2"])
    attached = dialog.locator("section", has_text="Attached")
    expect(attached.locator("dd")).to_have_text("<b>7.1")
    expect(attached.get_by_role("link")).to_have_text("driver <log>")
    expect(attached.get_by_role("link")).to_have_attribute("href", "./logs/m/a%20b.1-driver.txt")
