"""Searches typed into a fleet's report, each against a count made from the results."""

import functools
import itertools
import random

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.browser.pages import follow, shown, wheel
from tests.report.builders import case, crash, run

pytestmark = pytest.mark.browser

MESSAGES = ("head size 80 is not supported", "CUDA error: dim -1 is 0 or unset (see --help)", "a timeout in the pool")
RUNNERS = {"h100": "cuda", "h100-pcie": "cuda", "mi300": "rocm"}


@functools.cache
def fleet():
    """The page, and the words that describe each cell, by its id."""
    dice, runs, words = random.Random(0), [], {}
    for runner, device in RUNNERS.items():
        cases = []
        for dtype, size in itertools.product(("float16", "bfloat16"), range(20)):
            axes = {"device": device, "dtype": dtype, "size": str(size)}
            status = dice.choice(["supported", "crashed", "crashed", "wrong_output", "timeout"])
            message, workload = dice.choice(MESSAGES), dice.choice(["text", "lora"])
            one = crash(message, axes) if status == "crashed" else case(status, axes)
            if status == "crashed":
                one.evidence["workloads_unfinished"] = [workload]
            else:
                one.workloads = [workload]
            one.flaky = size == 3
            cases.append(one)
            described = {runner, device, dtype, status, workload, one.cause and message, one.flaky and "flaky"}
            words[f"{one.name}@{runner}"] = described
        runs.append(run(*cases, runner=runner, gpu=f"Card {runner.upper()}"))
    return render(runs), words


# A cell is wanted if it has all the words of any one list. A word with a minus must be absent.
WANTED = {
    "wrong output or crashed": [["wrong_output"], ["crashed"]],
    "crashed OR timeout": [["crashed"], ["timeout"]],
    "cuda crashed": [["cuda", "crashed"]],
    "supported": [["supported"]],
    "-supported": [["-supported"]],
    "NOT supported": [["-supported"]],
    "-wrong output": [["-wrong_output"]],
    "timeout": [["timeout"]],
    "h100": [["h100"]],
    "h100-pcie": [["h100-pcie"]],
    "lora": [["lora"]],
    "-workload:lora": [["text"]],
    "mark:flaky": [["flaky"]],
    "status:crashed device:cuda -dtype:float16": [["crashed", "cuda", "bfloat16"]],
    'Status:"Wrong output"': [["wrong_output"]],
    "status:wrong output": [["wrong_output"]],
    "status:wrong-output,leaked,timeout": [["wrong_output"], ["timeout"]],
    "-status:crashed,timeout": [["supported"], ["wrong_output"]],
    "status:failed runner:mi300": [["mi300", "-supported"]],
    "device=cuda,dtype=float16": [["cuda", "float16"]],
    "rocm crashed or timeout": [["rocm", "crashed"], ["rocm", "timeout"]],
    "rocm crashed OR h100 timeout": [["rocm", "crashed"], ["h100", "timeout"]],
    "-crashed or rocm": [["-crashed"], ["rocm"]],
    "float16 (rocm OR crashed)": [["float16", "rocm"], ["float16", "crashed"]],
    "-(rocm crashed)": [["-rocm"], ["-crashed"]],
    "hardware:pcie": [["h100-pcie"]],
    "text:timeout": [[MESSAGES[2]]],
    '-"head size" crashed': [[MESSAGES[1]], [MESSAGES[2]]],
    "not supported": [[MESSAGES[0]]],
    f"{MESSAGES[0]} rocm": [[MESSAGES[0], "rocm"]],
    f"RuntimeError: {MESSAGES[1]}": [[MESSAGES[1]]],
    "status:crash": [],
    "leaked": [],
    # The reader is still typing these.
    "rocm status:": [["rocm"]],
    "rocm -": [["rocm"]],
    "(rocm or": [["rocm"]],
    ") rocm": [["rocm"]],
}


def test_each_search_shows_exactly_the_cells_that_it_describes(visit):
    page, words = fleet()
    tab = visit(page)
    follow(tab, "Matrices")
    wheel(tab, 600)
    wrong = {}
    for search, lists in WANTED.items():
        wanted = {
            anchor
            for anchor, has in words.items()
            if any(all((word.removeprefix("-") in has) != word.startswith("-") for word in one) for one in lists)
        }
        assert bool(wanted) == bool(lists), search
        tab.fill("[name=search]", search)
        found = set(shown(tab).evaluate_all("cells => cells.map(cell => cell.id)"))
        if found != wanted:
            wrong[search] = f"{len(found)} for {len(wanted)}"
    assert wrong == {}


def test_the_page_says_how_it_read_the_search(visit):
    tab = visit(fleet()[0])
    tab.get_by_role("searchbox").fill("cuda wrong output or crashed -float16 pool")
    expect(tab.locator("#understood")).to_have_text(
        'Searching for device:cuda and (status:"wrong output" or status:crashed) and not dtype:float16 and “pool”.'
    )
    tab.get_by_role("link", name="Clear", exact=True).click()
    expect(tab.locator("#understood")).to_be_hidden()
