"""The page in Chromium, opened from a file."""

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.report.html import render
from harness.results.merge import merge
from tests.report.builders import case, large, marked_up, run, week

pytestmark = pytest.mark.browser

WRONG = "graphs::backend=FA3-cudagraph_mode=FULL-dtype=bfloat16-device=cuda@h100"
WEEK = render(week())


@pytest.fixture(scope="module")
def chromium(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens a page, and fails the test for any console error or request that it makes."""
    file = tmp_path / "index.html"
    troubles = []

    def call(html=WEEK, fragment="", width=1280, **options):
        file.write_text(html, encoding="utf-8")
        tab = chromium.new_context(viewport={"width": width, "height": 900}, **options).new_page()
        tab.on("console", lambda message: troubles.append(message.text))
        tab.on("pageerror", lambda error: troubles.append(str(error)))
        tab.on("request", lambda request: request.url.startswith(file.as_uri()) or troubles.append(request.url))
        tab.goto(file.as_uri() + fragment)
        return tab

    yield call
    for context in chromium.contexts:
        context.close()
    assert troubles == []


def shown(tab):
    return tab.locator(".cell:visible")


def test_the_page_leads_with_the_regression_and_opens_its_evidence(visit):
    tab = visit(permissions=["clipboard-read", "clipboard-write"])
    expect(tab.locator("h2").first).to_contain_text("1 regression")
    expect(tab.locator("#changes h3")).to_have_text(["Regressions 1", "Fixed 1"])
    expect(tab.locator("#failures")).to_contain_text(
        "all 4 have device=cuda, backend=TRITON_ATTN and cudagraph_mode=FULL"
    )
    expect(tab.locator("#environments dd", has=tab.locator("mark")).first).to_have_text("0.35.0 was 0.32.0")
    tab.locator("main a").first.click()
    dialog = tab.get_by_role("dialog")
    expect(dialog.locator("del")).to_have_text("is")
    expect(dialog.locator("ins")).to_have_text("Paris")
    for text in ("7.25 nats below", "FLASH_ATTN", "Failing since 2026-03-06", "3.4 s", "0.50 GiB", "step 39 took"):
        expect(dialog).to_contain_text(text)
    assert tab.url.endswith(f"#{WRONG}")
    dialog.get_by_role("button", name="Copy", exact=True).click()
    assert tab.evaluate("navigator.clipboard.readText()") == "vllm-matrix run matrices/graphs.yaml -k case-10"
    tab.go_back()
    expect(dialog).to_be_hidden()


def test_a_link_opens_its_cell_and_the_keyboard_goes_on_from_there(visit):
    tab = visit(fragment=f"#{WRONG}")
    expect(tab.locator("#evidence-title")).to_contain_text("wrong output")
    tab.keyboard.press("Escape")
    expect(tab.locator(".cell:focus")).to_have_id(WRONG)
    tab.keyboard.press("ArrowUp")
    tab.keyboard.press("ArrowRight")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("dialog")).to_contain_text("backend=FA3 cudagraph_mode=PIECEWISE dtype=float16 on h100")


def test_every_cell_opens_its_own_evidence(visit):
    tab = visit(render([large(500)]), fragment="#%E0%A4%A")
    for number in (0, 99, 100, 499):
        cell = tab.locator(".cell").nth(number)
        tab.evaluate("id => { location.hash = id }", cell.get_attribute("id"))
        expect(tab.get_by_role("dialog")).to_contain_text(cell.get_attribute("id").removeprefix("m::"))


def test_filters_hold_together(visit):
    tab = visit()
    form = tab.get_by_role("search")
    form.locator("[name=device]").select_option("cuda")
    expect(shown(tab)).to_have_count(36)
    expect(tab.locator(".matrix:visible")).to_have_count(1)
    expect(tab.locator(".column:visible")).to_have_count(4)
    form.locator("[name=status]").select_option("any failure")
    expect(shown(tab)).to_have_count(5)
    form.locator("[name=axis]").select_option("float16")
    expect(shown(tab)).to_have_count(2)
    form.locator("[name=axis]").select_option("bfloat16")
    form.get_by_role("searchbox").fill("Illegal a100")
    expect(shown(tab)).to_contain_text(["crashed", "crashed"])
    form.get_by_role("button", name="Remove dtype=float16").click()
    expect(form.locator("output")).to_have_text("1 of 47 shown")
    form.get_by_role("button", name="Clear").click()
    expect(shown(tab)).to_have_count(47)


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("theme", ["light", "dark"])
def test_axe_finds_nothing_serious_and_nothing_overflows(visit, axe_source, theme, width):
    tab = visit(width=width, color_scheme=theme)
    tab.evaluate(axe_source)
    check = """async () => (await axe.run({resultTypes: ["violations"]})).violations
        .filter(found => ["serious", "critical"].includes(found.impact))
        .flatMap(found => found.nodes.map(node => `${found.id}: ${node.html}`))"""
    assert tab.evaluate(check) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    tab.locator(f'[id="{WRONG}"]').click()
    expect(tab.get_by_role("dialog")).to_be_visible()
    assert tab.evaluate(check) == []
    assert tab.get_by_role("dialog").evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")


def test_the_theme_switches_but_prints_light(visit):
    tab = visit(color_scheme="light")
    ink = "getComputedStyle(document.body).color"
    light = tab.evaluate(ink)
    tab.get_by_role("button", name="Light / dark").click()
    assert tab.evaluate(ink) != light
    tab.emulate_media(media="print")
    assert tab.evaluate(ink) == light
    expect(shown(tab)).to_have_count(47)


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
