"""Times the HTML report at 5,000 and 50,000 cases, and its filters in Chromium.

Run from the repository's root: python -m benchmarks.render
"""

from __future__ import annotations

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from harness.report.html import render
from tests.report.builders import large

SIZES = (5_000, 50_000)
REPEATS = 3
SEARCHES = ("crashed", "", "cuda", "", "head size", "")
# From the keystroke until the frame after the one that shows its result.
FILTER = """async (text) => {
  const box = document.querySelector("#filters input"), start = performance.now();
  box.value = text;
  box.dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def measure(size: int, file: Path, browser: Browser) -> str:
    baseline, tonight = large(size), large(size, night=1)
    seconds = []
    for _ in range(REPEATS):
        start = time.process_time()
        page = render([tonight], baseline)
        seconds.append(time.process_time() - start)
    file.write_text(page, encoding="utf-8")
    tab = browser.new_page()
    tab.goto(file.as_uri(), timeout=120_000)
    tab.locator("#filters").scroll_into_view_if_needed()
    waits = [tab.evaluate(FILTER, text) for text in SEARCHES]
    tab.close()
    figures = f"{min(seconds):.2f} s | {file.stat().st_size / 1e6:.1f} MB"
    return f"| {size:,} | {figures} | {statistics.median(waits):.0f} ms | {max(waits):.0f} ms |"


def main() -> None:
    print("| Cases | Render | Size | Filter, median | Filter, worst |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for size in SIZES:
            print(measure(size, Path(folder, "index.html"), browser), flush=True)


if __name__ == "__main__":
    main()
