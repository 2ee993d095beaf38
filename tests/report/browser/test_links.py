"""A link to a cell goes on working as runners and versions come and go."""

import pytest
from playwright.sync_api import expect

from harness.report.html import render
from tests.report.browser.pages import WRONG, shown
from tests.report.builders import case, run

pytestmark = pytest.mark.browser

NAME = "m::device=cuda"


def h100(night=0, **fields):
    return run(case("timeout"), runner="h100", night=night, **fields)


def a100(night=0):
    return run(case("crashed"), runner="a100", gpu="A100", night=night)


def test_a_link_is_the_same_with_and_without_a_second_runner(visit):
    link = shown(visit(render([h100()]))).get_attribute("href")
    tab = visit(render([h100(), a100()]), link)
    expect(tab.locator("#evidence-title")).to_contain_text("timeout")
    assert link in [each.get_attribute("href") for each in shown(tab).all()]
    tab.locator("dialog .others a").click()
    expect(tab.locator("#evidence-title")).to_contain_text("crashed")


UNLABELLED = [run(case()), run(case("leaked"), gpu="A100")]
TWO_VERSIONS = [h100(), run(case(), runner="h100", vllm="0.11.0")]


@pytest.mark.parametrize(
    ("runs", "link", "status", "guessed"),
    [
        pytest.param([h100()], NAME, "timeout", False, id="released, one runner"),
        pytest.param([h100(), a100(1), h100(1)], NAME, "timeout", True, id="released, and a runner has joined"),
        pytest.param(UNLABELLED, f"{NAME}@A100", "leaked", False, id="no labels"),
        pytest.param(UNLABELLED[:1], f"{NAME}@H100", "supported", False, id="the other hardware has left"),
        pytest.param(TWO_VERSIONS, f"{NAME}@h100", "timeout", True, id="a version has joined"),
        pytest.param(TWO_VERSIONS, f"{NAME}@h100@vllm_0.11.0", "supported", False, id="two versions"),
        pytest.param([h100()], f"{NAME}@h100@vllm_0.32.0", "timeout", False, id="the other version has left"),
        pytest.param([run(case(matrix="a b?%@"), runner="é@&+")], "a_b%3F%25@::device=cuda@é@&+", "supported", False),
    ],
)
def test_an_earlier_link_opens_its_cell(visit, runs, link, status, guessed):
    tab = visit(render(runs), f"#{link}")
    expect(tab.locator("#evidence-title")).to_contain_text(status)
    expect(tab.locator("dialog .notice")).to_have_count(int(guessed))


def versions(night, stable, nightly):
    return [run(case(), runner="h100", vllm=stable, night=night), h100(night, vllm=nightly)]


def shards(night, *names):
    """The first runner has the case, and each other one has a case of its own."""
    others = [run(case(matrix=f"of-{name}"), runner=name, night=night) for name in names[1:]]
    return [run(case("timeout"), runner=names[0], night=night), *others, a100(night)]


@pytest.mark.parametrize(
    ("before", "after", "with_history"),
    [
        pytest.param(versions(0, "0.32.0", "0.35.0.dev1"), versions(1, "0.32.0", "0.35.0.dev2"), False, id="nightly"),
        pytest.param(
            versions(0, "0.39.0", "0.39.1.dev9"), versions(1, "0.39.0", "0.40.0.dev1"), True, id="next release"
        ),
        pytest.param(shards(0, "s1", "s2"), shards(1, "s2", "s1"), False, id="another shard"),
        pytest.param(shards(0, "job-17"), shards(1, "job-18"), True, id="a shard that is gone"),
    ],
)
def test_a_copied_link_follows_its_cell_and_says_what_moved(visit, before, after, with_history):
    tab = visit(render(before))
    shown(tab).filter(has_text="timeout").click()
    tab.get_by_role("button", name="Copy link").click()
    fragment = "#" + tab.evaluate("navigator.clipboard.readText()").partition("#")[2]
    tab = visit(render([*before, *after] if with_history else after), fragment)
    expect(tab.locator("#evidence-title")).to_contain_text("timeout")
    expect(tab.locator("dialog .notice")).to_contain_text(f"The link names {fragment.rpartition('@')[2]}")


def test_the_links_in_the_manual_of_release_0f0fbf0_open(visit):
    modes = {"cudagraph_mode": "FULL", "compilation_mode": "NONE"}
    runs = [run(case("timeout", modes, "smoke"), case("crashed", {"dtype": "float16"}), runner="h100"), a100()]
    tab = visit(render(runs), "#smoke::cudagraph_mode=FULL-compilation_mode=NONE-device=cuda@h100")
    expect(tab.locator("#evidence-title")).to_contain_text("timeout")
    expect(tab.locator("dialog .notice")).to_have_count(0)
    tab = visit(render(runs), "#matrices?status=failed&axis=dtype=float16")
    expect(shown(tab)).to_have_attribute("id", "m::dtype=float16-device=cuda@h100")


def test_a_link_to_a_runner_that_is_gone_does_not_open_anothers_result(visit):
    tab = visit(render([a100()]), f"#{NAME}@h100")
    expect(tab.locator("#evidence-title")).to_have_text("No cell matches this link")
    expect(tab.locator("dialog .others li")).to_have_text(["a100✗ crashed"])


def test_a_link_that_matches_no_cell_says_so_and_offers_the_most_alike(visit):
    tab = visit(fragment="#" + WRONG.replace("-dtype=bfloat16", ""))
    expect(tab.locator("#evidence-title")).to_have_text("No cell matches this link")
    expect(tab.locator("dialog .others small").first).to_have_text(WRONG)
    tab.locator("dialog .others a").first.click()
    expect(tab.locator("#evidence-title")).to_contain_text("wrong output")

    tab = visit(fragment="#%E0%A4%A<img src=x>")
    expect(tab.locator("dialog pre")).to_contain_text("<img src=x>")
    expect(tab.locator("dialog .others")).to_have_count(0)
    tab.keyboard.press("Escape")
    assert "#" not in tab.url
