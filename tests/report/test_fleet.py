"""A fleet with offline nights, reruns, stand-ins and moving versions, as `report --archive` tells of it."""

import html
import re
from pathlib import Path

import pytest

from harness.report import markdown
from harness.report.content.report import Report
from harness.report.content.speed import SpeedComparison
from harness.report.html import page
from harness.results import archive
from harness.results.diff import compare
from harness.results.merge import merge
from tests.report.builders import case, crash, known, run, saved, speed, timed_case, wrong

ONE, TWO, TIMED, CPU = {"n": "1"}, {"n": "2"}, {"n": "timed"}, {"device": "cpu"}


@pytest.fixture
def publish(command):
    """Reports some runs as one night, and gives the exit code, the first line and what `diff` then prints."""

    def report(*runs):
        folders = [saved(one, Path("runs", one.run)) for one in runs]
        code, output = command("report", *folders, "--archive=nights", "--out=site", "--together", "--check")
        compared = command("diff", "site/baseline.json", "site")[1] if Path("site/baseline.json").exists() else ""
        return code, output.splitlines()[0], compared

    return report


def text_of(name):
    return " ".join(html.unescape(re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", "", Path(name).read_text())).split())


def steady(night):
    return run(case(axes=CPU), runner="cpu", gpu=None, night=night)


def timed(tokens_per_s):
    return case(axes=TIMED, speed=speed({8: tokens_per_s}, slower_twice=["decode of 8"] * (tokens_per_s < 600)))


@pytest.mark.parametrize(("status", "regressions"), [("wrong_output", "3 regressions"), ("supported", "1 regression")])
@pytest.mark.parametrize("offline", [1, 4])
def test_offline_nights_wipe_no_baseline(publish, monkeypatch, status, regressions, offline):
    monkeypatch.setattr(archive, "KEPT_NIGHTS", 2)
    publish(steady(0), run(case(axes=ONE), case(axes=TWO), timed(658), runner="lab"))
    told = [publish(steady(night + 1))[0] for night in range(offline)]
    assert told == [1] + [0] * (offline - 1)
    back = run(case(status, ONE), case(status, TWO), timed(166), runner="lab", night=offline + 1)
    code, headline, compared = publish(steady(offline + 1), back)
    assert (code, headline.startswith(f"✗ {regressions}"), f"{regressions} among" in compared) == (1, True, True)
    for text in (compared, text_of("site/index.html"), text_of("site/summary.md")):
        assert "decode of 8 takes 3.96 times as long (658 → 166 tok/s)" in text


def test_an_old_crash_is_not_new_when_its_runner_returns(publish):
    publish(steady(0), run(crash("a"), runner="lab"))
    publish(steady(1))
    assert publish(steady(2), run(crash("a"), runner="lab", night=2))[2] == "0 regressions among 0 changes.\n"


def test_a_rerun_of_one_case_is_the_baseline_of_that_case_alone(publish):
    publish(steady(0), run(crash("a", ONE), case(axes=TWO), case(matrix="other"), runner="lab"))
    assert publish(run(case(axes=ONE), deselected=[case(axes=TWO)], runner="lab", night=0.3))[0] == 0
    compared = publish(run(crash("a", ONE), crash("a", TWO), case(matrix="other"), runner="lab", night=1))[2]
    assert "n=1-device=cuda on lab: supported -> crashed\n" in compared
    assert "n=2-device=cuda on lab: supported -> crashed (last verdict on 2026-03-01)" in compared
    assert "device=cpu on cpu: supported -> missing" in compared
    assert "3 regressions among 3 changes" in compared


@pytest.mark.parametrize("labels", [("h100", "va16"), (None, None)])
def test_a_runner_that_returns_is_not_compared_with_another(publish, labels):
    def va16(night):
        results = run(case(axes={"device": "vacc"}), runner=labels[1], gpu="VA16", night=night)
        devices = results.environments[0].devices
        devices |= {"vacc": devices["cuda"], "cuda": devices["cuda"].model_copy(update={"state": "absent"})}
        return results

    publish(run(case(), runner=labels[0]), va16(0))
    publish(va16(1))
    compared = publish(run(case(), runner=labels[0], night=2, vllm="0.35.0"), va16(2))[2]
    assert re.findall("Environment of .*: (.*)", compared) == ["vllm 0.32.0 → 0.35.0"]


def test_a_device_that_a_run_did_not_look_for_has_not_gone(publish):
    publish(run(case(), case(axes=CPU), runner="lab"))
    narrow = run(case(axes=CPU), deselected=[case()], runner="lab", night=1)
    del narrow.environments[0].devices["cuda"]
    assert "Environment" not in publish(narrow)[2]


@pytest.mark.parametrize("gpu", ["H100", "A100"])
def test_a_stand_in_lends_no_result_to_the_runner_that_returns(publish, gpu):
    publish(run(case(), runner="h100"))
    publish(run(crash("a"), runner="h100", night=1))
    publish(run(case(), runner="spare", gpu=gpu, night=2))
    assert publish(run(crash("a"), runner="h100", night=3))[2] == "0 regressions among 0 changes.\n"
    assert "Since 2026-03-02. The environment did not change that night." in text_of("site/index.html")


def test_a_case_that_moves_to_another_shard_can_still_regress(publish):
    publish(run(case(axes=ONE), case(axes=TWO), runner="shard-1"))
    first = run(case(axes=ONE), deselected=[case(axes=TWO)], runner="shard-1", night=1)
    compared = publish(first, run(crash("a", TWO), runner="shard-2", night=1))[2]
    assert "on shard-2: supported -> crashed (compared with shard-1)" in compared
    assert "1 regression among 1 change" in compared


@pytest.mark.parametrize(
    "failures",
    [
        [crash("a"), case("timeout"), crash("a")],
        [wrong("token ' is'", "decode"), wrong("token ' of'", "prefill", "decode"), wrong("token ' a'", "prefill")],
        [crash("a")] * 5,
    ],
    ids=["another status", "other steps", "older than the archive"],
)
def test_a_failure_keeps_its_first_night(publish, monkeypatch, failures):
    monkeypatch.setattr(archive, "KEPT_NIGHTS", 2)
    for night, one in enumerate([case(), *failures]):
        publish(run(one, night=night, vllm="0.35.0" if night else "0.32.0"))
    assert "Since 2026-03-02. Changed that night: vllm 0.32.0 → 0.35.0." in text_of("site/index.html")


def test_a_models_revision_and_the_host_are_changes(publish):
    publish(run(case(revisions={"org/tiny": "aaa"})))
    moved = run(case("crashed", revisions={"org/tiny": "bbb"}), night=1)
    moved.environments[0].host = "node-2"
    compared = publish(moved)[2]
    changes = "revision of org/tiny aaa → bbb, host node-1 → node-2"
    assert (changes in compared, f"Changed that night: {changes}." in text_of("site/index.html")) == (True, True)


def test_no_change_of_the_environment_is_cut_off(publish):
    publish(run(case()))
    tonight = run(crash("a"), night=1)
    tonight.environments[0].variables = {f"VLLM_SETTING_{number}": "x" * 40 for number in range(50)} | {"LAST": "1"}
    assert "$LAST none → 1" in publish(tonight)[2]
    # It is under Changes, and beside the failure.
    assert [text_of(f"site/{name}").count("$LAST none → 1") for name in ("index.html", "summary.md")] == [2, 2]


@pytest.mark.parametrize("text", [case("wrong_output"), known("wrong_output"), case("crashed")])
def test_a_setting_that_fails_another_workload_is_not_the_fastest_correct_one(text):
    fast = timed_case("FULL", "NONE", {8: 900}, workload="speed")
    slow = timed_case("NONE", "NONE", {8: 100}, workload="speed")
    text = text.model_copy(update={"axes": fast.axes | {"workload": "text"}})
    (fastest,) = SpeedComparison(run(fast, slow, text)).fastest()
    assert fastest.best.case.id == slow.id


def test_each_version_has_its_own_fastest_setting():
    runs = [run(timed_case("FULL", "NONE", {8: rate}), vllm=vllm) for vllm, rate in (("0.11", 100), ("0.35", 900))]
    found = [(each.where, each.among) for each in SpeedComparison(merge(runs)).fastest()]
    assert found == [("cuda · H100 · vllm 0.11", 1), ("cuda · H100 · vllm 0.35", 1)]


def test_a_slowdown_gives_each_figure_before_and_after():
    slow = speed({8: 50}, prefill_tokens_per_s=250, first_token_s=0.3, peak_memory_bytes=3 * 2**30)
    (change,) = compare(run(case(speed=speed(peak_memory_bytes=2**31))), run(case(speed=slow)))
    assert change.remark().split("; ") == [
        "prefill takes 4.00 times as long (1,000 → 250 tok/s)",
        "first token takes 3.00 times as long (100 → 300 ms)",
        "decode of 8 takes 2.00 times as long (100 → 50.0 tok/s)",
        "peak memory is 1.50 times as large (2,048 → 3,072 MiB)",
    ]


def test_the_top_of_the_report_counts_failures_by_device():
    def night(number, status):
        many = run(*(case(status, {"n": str(n)}) for n in range(12)), runner="h100", night=number)
        other = run(case(status, {"device": "vacc"}), case("timeout", {"device": "vacc"} | ONE), runner="va16")
        return merge([many, other, steady(number)])

    report = Report([night(0, "supported"), night(1, "crashed")])
    tops = re.sub("<[^>]*>", "", page(report).partition('id="changes"')[0]), markdown.summary(report).split("###")[0]
    for top in (text.replace("**", "") for text in tops):
        assert "cuda on h100: 12 regressions" in top
        assert "vacc on va16: 1 regression, 1 other failed case" in top
        assert "cpu on cpu" not in top


@pytest.mark.parametrize(
    "red", [case(outcome="failed"), case("fallback", outcome="failed"), case(speed=speed(slower_twice=["prefill"]))]
)
def test_a_red_case_is_not_fixed(red):
    assert [(change.kind, change.regression) for change in compare(run(known()), run(red))] == [("other", False)]


def test_logprobs_that_are_not_finite_are_a_cause_of_their_own():
    messages = [
        "a token is 3 nats below the reference's best, and the limit is 0.05",
        "the logprobs are 0.4 nats from the reference's on average, and the limit is 0.02",
        "a logprob is not finite: [nan, nan]",
        "a logprob is not finite: [-0.5, nan, -inf]",
    ]
    cases = [wrong(message, "first call", axes={"n": str(n)}) for n, message in enumerate(messages)]
    groups = [[one.axes["n"] for one in group.cases] for group in Report([run(*cases)]).groups]
    assert groups == [["0", "1"], ["2", "3"]]


def test_a_run_takes_the_archive_as_its_history(project, publish):
    project.stand_in({"a": {}}, stage="config")
    publish(run(crash("a", {"v": "a", "device": "cpu"}), runner="lab"))
    publish(steady(1))
    tonight = project.run(f"--matrix-history={Path('nights').resolve()}", "--matrix-runner=lab", "--matrix-budget=0s")
    assert tonight.code == 0
    assert tonight.results.cases[0].last_verdict.status == "crashed"
