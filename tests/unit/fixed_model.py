"""Output that a test writes out token by token, and a reference that says the same at every position."""

from harness.child.protocol.readback import Counts
from harness.child.protocol.reference import Position, Score
from harness.child.protocol.requests import Completion, Output, Request
from harness.child.protocol.transcript import Batch
from harness.judging.findings import WrongOutput
from harness.judging.reference import ReferenceScores

LOGPROBS = {1: -0.5, 2: -1.5, 3: -2.5, 4: -3.5}


def position(logprobs=LOGPROBS, log_total=None):
    return Position(max(logprobs.values()), list(logprobs.items()), "a", "b", log_total)


def reference(questions, log_total=4, text=""):
    """`text` is what the tokens of every question decode to."""
    scores = [Score("p", [position(log_total=log_total)] * len(each.tokens), text) for each in questions]
    return ReferenceScores("r", scores)


def answered(step, *completions, prompt=(7,), length=None, text="", ending="length", error=0, **sampling):
    """One request with the tokens of each completion. Each token's own logprob is off by `error`."""
    request = Request(list(prompt), length or len(completions[0]), sampling)
    done = [
        Completion(list(tokens), [[(token, LOGPROBS[token] + error)] for token in tokens], text, ending)
        for tokens in completions
    ]
    return Batch(step, [request], [Output(list(prompt), 0, done)], Counts())


def wrong(step, problem, **details):
    return WrongOutput(f"{step}: {problem}", step, **details)
