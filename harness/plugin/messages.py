"""Everything that an executor and the controller say to each other, and its form as text."""

from __future__ import annotations

import json
from typing import TypeVar, get_args

from pydantic import BaseModel, ConfigDict

from harness.matrix.vocabulary import Status
from harness.results.record import CaseResult, Environment, MatrixInfo, Speed


class Message(BaseModel):
    # A worker on another machine may have another release, and what it says must not be half understood.
    model_config = ConfigDict(frozen=True, extra="forbid")


class SelectedCase(Message):
    nodeid: str
    record: CaseResult
    """What stands in the results until the case has run."""
    obstacle: Status | None
    """Its status on the sender's machine, if it cannot run there."""


class Collected(Message):
    """What an executor has selected, and what its machine has. The answer is an `Agenda`."""

    cases: list[SelectedCase]
    matrices: dict[str, MatrixInfo]
    environment: Environment
    neighbour_groups: dict[str, int] = {}
    """By node id, a number that the cases of one engine have in common."""


class PhaseBegan(Message):
    case: str
    phase: str


class CaseFinished(Message):
    record: CaseResult
    logs: dict[str, str]
    """Path within the report folder to text."""


class CaseUnderWay(Message):
    """What stands in the results if the run ends now."""

    record: CaseResult
    logs: dict[str, str]


class UnitsLost(Message):
    """Units that take no more cases, with what befell each. The answer is another, with all that the run has lost."""

    units: dict[str, str]


class CannotGoOn(Message):
    reason: str


class Agenda(Message):
    """How an executor is to go through its cases."""

    order: list[str]
    """Node ids."""
    durations: dict[str, float]
    """Under a budget, the seconds that each case took last time, by name."""
    kept: dict[str, CaseResult]
    """The results that a resumed run keeps, by name."""
    revisions: dict[str, str]
    """The model revisions that those were run with."""
    speeds: dict[str, list[Speed]] = {}
    """The figures that tonight's are held against, by name."""
    seconds_left: float | None
    """Of the budget. A duration, since two machines share no clock."""


class Noted(Message):
    """The message has been acted on."""


class Stop(Message):
    """The run is over, and the message has not been acted on."""

    reason: str


Request = Collected | PhaseBegan | CaseUnderWay | CaseFinished | UnitsLost | CannotGoOn
Answer = Agenda | UnitsLost | Noted | Stop
M = TypeVar("M", bound=Message)


class MalformedMessage(Exception):
    """A fault of the harness, or two releases of it in one run."""


def encode(message: Request | Answer) -> str:
    return json.dumps([type(message).__name__, message.model_dump(mode="json", exclude_defaults=True)])


def decode_request(text: str) -> Request:
    request: Request = decode(text, *get_args(Request))
    return request


def decode(text: str, *expected: type[M]) -> M:
    """The message in `text`, which must be of one of the `expected` types."""
    types = {each.__name__: each for each in expected}
    try:
        name, fields = json.loads(text)
        if name not in types:
            raise ValueError(f"its type is {name}")
        return types[name].model_validate(fields)
    except (ValueError, TypeError) as error:
        raise MalformedMessage(f"not a valid {' or '.join(types)} message: {error}") from None
