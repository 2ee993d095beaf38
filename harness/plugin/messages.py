"""The messages between the executors, which run cases, and the controller, which stores their results.

An executor sends a request, and waits for the controller's answer. Both travel as JSON text over a `link.Link`.

A case is one test: one combination of a matrix's values. Each pytest-xdist worker has an executor, and the controller
is in the main process. A node id is pytest's id of a case. The budget is the time limit of the whole run, from
`--matrix-budget`.
"""

from __future__ import annotations

import json
from typing import TypeVar, get_args

from pydantic import BaseModel, ConfigDict

from harness.matrix.vocabulary import Status
from harness.results.record import CaseResult, Environment, MatrixInfo, Speed


class LinkMessage(BaseModel):
    # A worker on another machine may run another release. Its unknown fields must be an error, and not be dropped.
    model_config = ConfigDict(frozen=True, extra="forbid")


class SelectedCase(LinkMessage):
    """One case that the run has selected, as a part of `Collected`."""

    nodeid: str
    record: CaseResult
    """The placeholder that the results hold until the case has run."""
    obstacle: Status | None
    """Its status on the sender's machine, if it cannot run there."""


class Collected(LinkMessage):
    """An executor's first request: the selected cases, and its machine's environment. The answer is an `Agenda`."""

    cases: list[SelectedCase]
    matrices: dict[str, MatrixInfo]
    environment: Environment
    neighbour_groups: dict[str, int] = {}
    """By node id, a group number. The cases of a group may be able to share one engine."""


class PhaseBegan(LinkMessage):
    """A running case has entered a phase, such as `build`, in which its engine is built."""

    case: str
    phase: str


class CaseFinished(LinkMessage):
    """The final result of a case."""

    record: CaseResult
    logs: dict[str, str]
    """The text of each of the case's files, by its path within the report folder."""


class CaseProgress(LinkMessage):
    """The result that a running case keeps if the run is killed now."""

    record: CaseResult
    logs: dict[str, str]


class UnitsLost(LinkMessage):
    """The units (cards or chips) that had a hardware fault or disappeared, each with the reason.

    The answer is also a `UnitsLost`, with the units that all executors have lost.
    """

    units: dict[str, str]


class FatalError(LinkMessage):
    """The executor cannot continue, so the whole run must stop."""

    reason: str


class Agenda(LinkMessage):
    """The controller's instructions for running the selected cases."""

    order: list[str]
    """The node ids of the cases, in the order in which they should run."""
    durations: dict[str, float]
    """Under a budget, the seconds that each case took last time, by name."""
    kept: dict[str, CaseResult]
    """The results that a resumed run keeps, by name."""
    revisions: dict[str, str]
    """The model revisions that those results used. The remaining cases must use the same."""
    speeds: dict[str, list[Speed]] = {}
    """The earlier speed figures that this run is compared with, by the case's name."""
    seconds_left: float | None
    """The time left in the budget, if there is one. It is a duration because two machines have different clocks."""


class Acknowledged(LinkMessage):
    """The controller has handled the request."""


class StopRun(LinkMessage):
    """The run is over, and the controller has not handled the request."""

    reason: str


Request = Collected | PhaseBegan | CaseProgress | CaseFinished | UnitsLost | FatalError
Answer = Agenda | UnitsLost | Acknowledged | StopRun
M = TypeVar("M", bound=LinkMessage)


class MalformedLinkMessage(Exception):
    """A message cannot be decoded. The harness has a bug, or the run mixes two of its releases."""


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
        raise MalformedLinkMessage(f"not a valid {' or '.join(types)} message: {error}") from None
