import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.browser.pages import shown
from tests.report.builders import case, run

pytestmark = pytest.mark.browser

KEY = {"type": "KeyError", "message": """can't find "qkv", 'o_proj' in (a, b) [0*]""", "phase": "build"}
MEMORY = {"type": "OutOfMemoryError", "message": "x " * 200 + "while capturing", "phase": "build"}


def named(name, dtype, mode, size, status="supported", **fields):
    return case(status, {"dtype": dtype, "cudagraph_mode": mode, "size": size}, name, **fields)


RUNS = [
    run(
        named("p", "float16", "FULL", "1"),
        named("q", "bfloat16", "FULL_AND_PIECEWISE", "16", "crashed", cause=KEY),
        runner="east",
        gpu="NVIDIA A100-SXM4-80GB",
    ),
    run(
        named("r", "float32", "PIECEWISE", "16", "out_of_memory", cause=MEMORY),
        named("s", "bfloat16", "FULL", "128"),
        runner="west",
        gpu="NVIDIA A10",
    ),
]
FOUND = {
    "float16": "p",
    "FLOAT16 ": "p",
    "dtype=float16": "p",
    "dtype='float16'": "p",
    "dtype: float16": "p",
    "bfloat16": "qs",
    "floa": "pr",
    "float1": "p",
    "loat16": "",
    "full": "ps",
    "piecewise": "r",
    "size=1": "p",
    "NVIDIA A100": "pq",
    '"NVIDIA A100"': "pq",
    "“nvidia  a100”": "pq",
    "'NVIDIA A100'": "pq",
    '"NVIDIA A100': "pq",
    "NVIDIA A10": "rs",
    "a1": "pqrs",
    '"A100 NVIDIA"': "",
    "bfloat16, FULL": "s",
    "bfloat16,west": "s",
    "float16, float32": "pr",
    "dtype=float16,float32": "pr",
    "crashed, out_of_memory": "qr",
    "dtype=float16 or bfloat16 and cudagraph_mode=FULL": "ps",
    "float16 float32": "",
    "KeyError: " + KEY["message"]: "q",
    "can't": "q",
    "memory error": "r",
    "out of memory": "r",
    "while capturing": "r",
    "vllm 0.32": "pqrs",
    RUNS[1].cases[1].id: "s",
    RUNS[0].cases[1].name + "@east": "q",
    '", \\ (': "",
    ",,": "pqrs",
}


def test_what_each_search_finds(visit):
    search = """(box, searches) => searches.map(search => {
        box.value = search;
        box.dispatchEvent(new Event("input", {bubbles: true}));
        return [...document.querySelectorAll(".cell:not([hidden], [hidden] *)")].map(cell => cell.id[0]).join("");
    })"""
    found = visit(render(RUNS)).get_by_role("searchbox").evaluate(search, list(FOUND))
    assert dict(zip(FOUND, found, strict=True)) == FOUND


def test_a_label_that_the_report_lacks_does_not_find_a_longer_one(visit):
    tab = visit(render([run(named("q", "bfloat16", "FULL", "1"))]), "#?search=float16")
    expect(shown(tab)).to_have_count(0)


def test_no_match_says_why_and_offers_a_way_out(visit):
    tab = visit()
    tab.get_by_role("searchbox").fill("crashed <b>zebra")
    expect(tab.locator("#nothing li")).to_have_text(["No case in this report matches “b>zebra”."])
    expect(tab.locator("#nothing")).to_be_in_viewport()
    tab.get_by_role("searchbox").fill("crashed")
    tab.select_option("[name=device]", "cpu")
    expect(tab.locator("#nothing li")).to_contain_text(["at once", "9 match device=cpu", "4 match status:crashed"])
    tab.get_by_role("link", name="Clear the filters").click()
    expect(shown(tab)).to_have_count(47)
    expect(tab.locator("#nothing")).to_be_hidden()


def test_the_axis_menu_chooses_only_what_the_keyboard_confirms(visit):
    tab = visit()
    tab.locator("#axes-button").focus()
    for key in ("ArrowDown", "Enter", "Tab", "ArrowDown", "f", "Tab"):
        tab.keyboard.press(key)
    expect(shown(tab)).to_have_count(47)
    for key in ("Space", "Escape"):
        tab.keyboard.press(key)
    expect(tab.locator("#chosen button")).to_have_text(["backend=FA2 \N{MULTIPLICATION SIGN}"])
    expect(shown(tab)).to_have_count(12)
    expect(tab.locator("#axes-button")).to_be_focused()
