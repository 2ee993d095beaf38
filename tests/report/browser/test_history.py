"""What the page says of when a failure began. `test_failure_history.py` has the finer points."""

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.browser.pages import cell, shown
from tests.report.builders import case, crash, run

pytestmark = pytest.mark.browser


def test_each_failure_is_dated_by_its_own_cause_with_what_changed_then(visit):
    def night(number, vllm):
        return run(
            crash("always", {"n": "1"}),
            crash("older", {"n": "2"}) if number else case(axes={"n": "2"}),
            crash("after" if number == 3 else "before", {"n": "3"}),
            night=number,
            vllm=vllm,
        )

    tab = visit(render([night(*each) for each in enumerate(("0.11", "0.32", "0.32", "0.35"))]))
    since = ["since 2026-03-01 or earlier", "since 2026-03-02", "this cause since 2026-03-04"]
    expect(shown(tab).locator("small")).to_have_text(since)
    expect(tab.locator("#changes h3")).to_have_text(["New causes 1"])
    expect(tab.locator("#changes .why")).to_have_text(["was RuntimeError: before", "now RuntimeError: after"])
    expect(tab.locator(".failure-starts li")).to_have_text(
        [
            "Since 2026-03-01 or earlier.",
            "Since 2026-03-02. Changed that night: vllm 0.11 → 0.32.",
            "Since 2026-03-04, after another failure since 2026-03-01 or earlier. "
            "Changed that night: vllm 0.32 → 0.35.",
        ]
    )
    cell(tab, "m::n=2-device=cuda").click()
    expect(tab.get_by_role("dialog")).to_contain_text("Failing since 2026-03-02.Changed that night: vllm 0.11 → 0.32.")
