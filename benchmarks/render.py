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
ROUNDS = 2
SEARCHES = ("crashed", "", "cuda", "", "head size", "")
# From the keystroke until the frame after the one that shows its result.
FILTER = """async (text) => {
  const box = document.querySelector("#filters input"), start = performance.now();
  box.value = text;
  box.dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def time_renders() -> tuple[dict[int, float], dict[int, str]]:
    """Mean CPU seconds, and the pages. The sizes take turns and get equal work, so that both meet the same noise."""
    nights = {size: (large(size), large(size, night=1)) for size in SIZES}
    seconds: dict[int, list[float]] = {size: [] for size in SIZES}
    pages = {}
    for _ in range(ROUNDS):
        for size, (baseline, tonight) in nights.items():
            for _ in range(max(SIZES) // size):
                start = time.process_time()
                pages[size] = render([tonight], baseline)
                seconds[size].append(time.process_time() - start)
    return {size: statistics.mean(times) for size, times in seconds.items()}, pages


def time_filters(file: Path, browser: Browser) -> list[float]:
    tab = browser.new_page()
    tab.goto(file.as_uri(), timeout=120_000)
    tab.locator("#filters").scroll_into_view_if_needed()
    waits = [tab.evaluate(FILTER, text) for text in SEARCHES]
    tab.close()
    return waits


def main() -> None:
    seconds, pages = time_renders()
    print("| Cases | Render | Size | Filter, median | Filter, worst |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for size, page in pages.items():
            file = Path(folder, f"{size}.html")
            megabytes = file.write_bytes(page.encode()) / 1e6
            waits = time_filters(file, browser)
            filters = f"{statistics.median(waits):.0f} ms | {max(waits):.0f} ms"
            print(f"| {size:,} | {seconds[size]:.2f} s | {megabytes:.1f} MB | {filters} |")


if __name__ == "__main__":
    main()
