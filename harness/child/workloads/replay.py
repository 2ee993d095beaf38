"""Does again some of what other workloads did."""

from __future__ import annotations

from dataclasses import dataclass

from ..protocol.actions import Action, Generate, Pool
from . import pooling
from .engine import Engine, Generated
from .pooling import Pooled, Vectors


@dataclass(frozen=True)
class Replayed:
    generated: Generated
    vectors: Vectors


def run(engine: Engine, actions: list[Action]) -> Replayed:
    # An earlier replay on this engine had the same prompts.
    engine.driver.forget_prefixes()
    calls, pooled = [], []
    for action in actions:
        if isinstance(action, Generate):
            calls.append(engine.call(action))
        elif isinstance(action, Pool):
            pooled.append(Pooled(action.step, action.pooling, engine.perform(action)))
        else:
            engine.perform(action)
    return Replayed(engine.generated(calls), Vectors(pooled, pooling.method_of(engine) if pooled else None))
