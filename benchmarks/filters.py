"""Times the report's filters in Chromium, on 10,000 cells in several shapes.

Run from the repository's root: python -m benchmarks.filters
It exits 1 if any wait is 200 ms or more, so run it on an idle machine.
"""

from __future__ import annotations

import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from harness.report.html import render
from tests.report.builders import case, crash, large, run

CELLS = 10_000
ROUNDS = 3
LIMIT_MS = 200
# Each narrows the whole report, and is then undone, which is the larger change. The last compares two devices.
FILTERS = (
    ("[name=search]", "crashed"),
    ("[name=search]", '"head size", cuda'),
    ("[name=search]", "(status:crashed OR wrong output) -device:cuda"),
    ("[name=search]", "head size 80 is not supported"),
    ("[name=search]", "no such thing"),
    ("[name=device]", "cuda"),
    ("[name=status]", "supported"),
    ("[value='dtype=a']", True),
    ("#compare input", True),
)
# From the input until the frame that shows its result has been painted.
FILTER = """async ([selector, value]) => {
  const fields = [...document.querySelectorAll(selector)].slice(0, 2);
  const start = performance.now();
  for (const field of fields) field[field.type === "checkbox" ? "checked" : "value"] = value;
  fields[0].dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""
SETTLE_MS = 200
"""The CPU time includes this long after the frame, in which the browser lays out the rows near the screen."""


def shapes() -> Iterator[tuple[str, str, int]]:
    """Each with its page, and the width of the window."""
    usual = render([large(CELLS, night) for night in range(3)])
    yield "5 devices, 3 nights", usual, 1280
    yield "The same on a phone", usual, 360
    axes = [{"n": str(n), "dtype": "abcdefg"[n % 7]} for n in range(CELLS)]
    before, after = run(*(case(axes=one) for one in axes)), run(*(crash("head size", one) for one in axes), night=1)
    yield "1 column of 10,000 labels, all regressions", render([before, after]), 1280


def measure(browser: Browser, file: Path, width: int) -> tuple[list[float], list[float], list[float]]:
    """For each change of a filter, in milliseconds: the wait, and the CPU time of the page's thread and of all."""
    tab = browser.new_page(viewport={"width": width, "height": 900})
    tab.goto(f"{file.as_uri()}#matrices", timeout=120_000)
    page, system = tab.context.new_cdp_session(tab), browser.new_browser_cdp_session()
    page.send("Performance.enable", {"timeDomain": "threadTicks"})

    def cpu() -> tuple[float, float]:
        tab.wait_for_timeout(SETTLE_MS)
        metrics = {metric["name"]: metric["value"] for metric in page.send("Performance.getMetrics")["metrics"]}
        processes = system.send("SystemInfo.getProcessInfo")["processInfo"]
        return 1000 * metrics["ThreadTime"], 1000 * sum(process["cpuTime"] for process in processes)

    waits, thread, total = [], [], []
    tab.wait_for_timeout(10 * SETTLE_MS)
    before = cpu()
    for selector, value in FILTERS * ROUNDS:
        for given in (value, type(value)()):
            waits.append(tab.evaluate(FILTER, [selector, given]))
            after = cpu()
            thread.append(after[0] - before[0])
            total.append(after[1] - before[1])
            before = after
    tab.close()
    return waits, thread, total


def main() -> int:
    worst = 0.0
    print(f"{CELLS:,} cells. The median and the worst of {2 * len(FILTERS) * ROUNDS} changes.\n")
    print("| Report | Wait | CPU of the page's thread | CPU of the whole browser |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for number, (name, page, width) in enumerate(shapes()):
            file = Path(folder, f"{number}.html")
            file.write_text(page, encoding="utf-8")
            waits, *cpu = measure(browser, file, width)
            worst = max(worst, *waits)
            figures = (f"{statistics.median(each):.0f} / {max(each):.0f} ms" for each in (waits, *cpu))
            print(f"| {name} | {' | '.join(figures)} |", flush=True)
    return int(worst >= LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
