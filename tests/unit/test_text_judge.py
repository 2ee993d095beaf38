"""The `text` workload's judge as a whole, on a reference that is a function."""

import pytest

from harness.child.protocol.reference import Question
from harness.judging.failure import FailureKind, ReferenceFailed
from harness.judging.findings import Findings, WrongOutput
from harness.judging.reference import ReferenceScores
from harness.judging.workload import Workload
from harness.matrix.schema.settings import Settings
from harness.workloads.text import Text
from harness.workloads.text.plan import CACHED
from tests.unit.builders import batch, score, transcript, trial, worker


def judged(output, scored, *workers, **more):
    return Text().judge(output, trial(*workers, reference=lambda _: scored, **more))


def failing(questions):
    raise ReferenceFailed("it died")


def test_the_reference_scores_the_engines_own_tokens():
    asked = []

    def reference(questions):
        asked.extend(questions)
        return ReferenceScores("r", [score()])

    findings = Text().judge(transcript(batch()), trial(reference=reference))
    assert asked == [Question([7], [1, 2], [[1, 9], [2, 9]])]
    assert (findings.wrong, findings.unjudged) == (None, None)
    assert (findings.judgement["reference"], findings.judgement["weaker"]) == ("r", None)


@pytest.mark.parametrize(
    ("workers", "settings", "is_wrong"),
    [([], {}, True), ([worker(loaded={"dtype": "float16"})], {}, False), ([], {"judge": {"max_gap": 0.07}}, False)],
)
def test_the_tolerances_are_those_of_the_engine_and_the_case(workers, settings, is_wrong):
    settings = {"judge": {"max_request_gap": 1} | settings.get("judge", {})}
    findings = judged(transcript(batch()), ReferenceScores("r", [score(gap=0.06)]), *workers, settings=settings)
    assert bool(findings.wrong) == is_wrong


def test_malformed_output_needs_no_reference():
    findings = Text().judge(transcript(batch(outputs=0)), trial(reference=failing))
    assert findings.wrong == WrongOutput("s: 1 requests gave 0 outputs", "s")
    assert findings.judgement == {"reference": "none needed", "wrong_steps": ["s"]}


def test_without_a_reference_the_output_is_unjudged():
    findings = Text().judge(transcript(batch()), trial(reference=failing))
    assert (findings.wrong, findings.judgement, findings.unjudged.kind) == (None, {}, FailureKind.UNAVAILABLE)


def test_every_way_of_judging_less_strictly_is_named():
    scored = ReferenceScores("r", [score()], ("in eager mode",), Findings(unverified=("output",), leak="it leaked"))
    findings = judged(transcript(batch(rows=[])), scored, logprobs=None, settings={"judge": {"max_gap": 1}})
    assert findings.judgement["weaker"] == (
        "this engine gives no logprobs that the reference has, so only the gaps were judged; "
        "in eager mode; the matrix loosens max_gap"
    )
    assert (findings.wrong, findings.unverified, findings.leak) == (None, ("output",), "it leaked")


def test_right_text_does_not_hide_a_bad_drafter_or_a_missed_step():
    output = transcript(batch(CACHED, cached=0, draft_tokens=9, accepted_tokens=1))
    findings = judged(output, ReferenceScores("r", [score()]), settings={"prove": {"acceptance_rate": 0.5}})
    assert (findings.wrong.type, list(findings.steps_not_run)) == ("LowAcceptance", [CACHED])


@pytest.mark.parametrize("preempt", [False, True])
def test_every_case_calls_for_text_and_preempts_if_it_must_prove_that(preempt):
    settings = Settings(prove={"preemption": preempt})
    assert (Text().is_called_for(settings), Text().options(settings)["preempt"]) == (True, preempt)


def test_another_workload_runs_only_when_named_and_cannot_pass_without_a_judge():
    assert (Workload().is_called_for(Settings()), Workload().options(Settings())) == (False, None)
    with pytest.raises(NotImplementedError):
        Workload().judge(None, trial())
