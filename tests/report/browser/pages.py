"""The page that most browser tests open, and ways to read it."""

from playwright.sync_api import expect

from harness.report.html import render
from tests.report.builders import week

WEEK = render(week())
WRONG = "graphs::backend=FA3-cudagraph_mode=FULL-dtype=bfloat16-device=cuda@h100"
# What axe-core finds in the part of the page that a selector names.
SERIOUS_FINDINGS = """async selector => (await axe.run(selector, {resultTypes: ["violations"]})).violations
    .filter(found => ["serious", "critical"].includes(found.impact))
    .flatMap(found => found.nodes.map(node => `${found.id}: ${node.html}`))"""


def shown(tab):
    return tab.locator("#matrices .cell:not([hidden], [hidden] *)")


def cell(tab, anchor):
    return tab.locator(f'[id="{anchor}"]')


def fragment_of(tab):
    return tab.evaluate("location.hash")


def wait_for_fragment(tab, fragment):
    tab.wait_for_function("fragment => location.hash === fragment", arg=fragment, timeout=5000)


def expect_uncovered(locator):
    """It is on the screen, and nothing lies over its middle."""
    expect(locator).to_be_in_viewport()
    on_top = """node => {
        const { x, y, width, height } = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    locator.page.wait_for_function(on_top, arg=locator.element_handle(), timeout=5000)


def settle(tab):
    """Waits until the page has stood still for some frames."""
    tab.evaluate("""async () => {
        for (let still = 0, last; still < 4; last = scrollY) {
            await new Promise(requestAnimationFrame);
            still = scrollY === last ? still + 1 : 0;
        }
    }""")


def follow(tab, section):
    tab.locator("nav a", has_text=section).click()
    settle(tab)


def wheel(tab, pixels, turns=1):
    tab.mouse.move(200, 600)
    for _ in range(turns):
        tab.mouse.wheel(0, pixels)
        settle(tab)
