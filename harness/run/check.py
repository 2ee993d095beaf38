"""What shows a wrong output again: to a script, and to `shrink`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.child.workloads.replay import Replayed
    from harness.judging.findings import Findings
    from harness.run.judges.protocol import Trial

Remembered = dict[tuple[int, int], list[tuple[int, dict[int, float]]]]
"""By a request's number and its prompt's length: each token that followed, with the reference's logprobs there."""


@dataclass(frozen=True)
class Check:
    code: str
    """A call of a function in `child/script`, with `{}` for each of `values`.

    It may use `engine`, `reference`, and `results`, which are the outputs of the failing step.
    """
    values: tuple[object, ...] = ()
    request: int | None = None
    """The wrong one, among those of the step."""
    again: Callable[[Replayed, Trial], Findings] | None = field(default=None, compare=False)
    """Judges a replay of the step, or of a part of it. None if that takes the whole workload."""
    divisible: bool = True
    """False if it rests on chance, so that fewer requests would show it only sometimes."""
    excess: float = 0
    """How many times its limit the error is, where it has one."""
    remembered: Remembered | None = None
    transformers_can_score: bool = False
    """A script can ask Transformers, and need not carry `remembered`."""
    sampling: Mapping[str, object] = field(default_factory=dict)
    """What every request must ask for besides."""
    before: str = ""
    """Code that runs before the step."""
    asks_workers: bool = False

    @property
    def kind(self) -> str:
        return self.code.partition("(")[0]
