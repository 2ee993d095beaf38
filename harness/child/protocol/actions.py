"""All that a workload does to an engine. Each action is sent to the parent first, so that it can be done again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .requests import Pooling, Request
from .wire import Message

if TYPE_CHECKING:
    from ..drivers.protocol import Driver


@dataclass(frozen=True)
class Action(Message):
    step: str

    def on(self, driver: Driver) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Generate(Action):
    requests: list[Request]
    logprobs: int | None

    def on(self, driver: Driver) -> Any:
        return driver.generate(self.requests, self.logprobs)


@dataclass(frozen=True)
class Pool(Action):
    pooling: Pooling

    def on(self, driver: Driver) -> Any:
        return driver.pool(self.pooling)


@dataclass(frozen=True)
class Abandon(Action):
    request: Request

    def on(self, driver: Any) -> None:
        driver.abandon(self.request)


@dataclass(frozen=True)
class Sleep(Action):
    def on(self, driver: Driver) -> None:
        driver.sleep()


@dataclass(frozen=True)
class Wake(Action):
    def on(self, driver: Driver) -> None:
        driver.wake()


@dataclass(frozen=True)
class ForgetPrefixes(Action):
    def on(self, driver: Driver) -> None:
        driver.forget_prefixes()


@dataclass(frozen=True)
class UsersCode(Action):
    """The engine is handed to code that is not ours. What that does with it is not known."""

    check: str | None = None
    """As `/path/to/file.py:function`. None for a workload of another package."""
