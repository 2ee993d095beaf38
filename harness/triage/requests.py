"""The search for the fewest and shortest requests that still fail. It proposes, and is told how each proposal went.

A proposal that passes leaves its engine alive, and a crash does not. So the smallest come first.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from harness.child.protocol.requests import Request
from harness.child.protocol.transcript import Action
from harness.judging.findings import WrongOutput

Actions = tuple[Action, ...]
Builds = Literal["none", "failing", "all"]
"""The proposals that cost a build."""
Steps = Generator[Actions, bool, None]


class Search:
    def __init__(self, actions: Actions, wrong: WrongOutput | None, builds: Builds, in_the_last: bool = True) -> None:
        """`wrong` is None for a failure other than wrong output. The failure is `in_the_last` step, or else in any."""
        self.best = actions
        self._wrong = wrong.request if wrong else None
        self._divisible = wrong is None or wrong.request is not None
        self._builds = builds
        self._in_the_last = in_the_last
        self._passed: list[Actions] = []
        self._steps = self._search()
        self.proposal = next(self._steps, None)

    def tell(self, failed: bool) -> None:
        try:
            self.proposal = self._steps.send(failed)
        except StopIteration:
            self.proposal = None

    def _search(self) -> Steps:
        if self._builds == "failing":  # To see the last call fail by itself would cost a build of its own.
            yield from self._fewest_requests(self.best[-1:], 0)
        while True:
            before = self.best
            yield from self._fewest_calls()
            for index in reversed(range(len(self.best))):
                if self._divisible or self.best[index].step != self.best[-1].step:
                    yield from self._fewest_requests(self.best, index)
                    yield from self._shortest(index)
            if self.best == before or self._builds != "none":
                return

    def _try(self, actions: Actions) -> Generator[Actions, bool, bool]:
        if actions == self.best or actions in self._passed:
            return False
        if (yield actions):
            self.best = actions
            return True
        self._passed.append(actions)
        return False

    def _fewest(
        self, count: int, needed: set[int], likely: Iterable[set[int]], build: Callable[[set[int]], Actions]
    ) -> Generator[Actions, bool, set[int]]:
        """Of `count` things. The `likely` sets are tried from the smallest, and then whatever can go does."""
        kept = set(range(count))
        for subset in itertools.islice(likely, 1 if self._builds == "all" else None):
            if subset != kept and (yield from self._try(build(subset))):
                kept = subset
                break
        size = len(kept) // 2 if self._builds == "all" else 1
        while size:
            spare = sorted(kept - needed)
            for start in range(0, len(spare), size):
                rest = kept - set(spare[start : start + size])
                if rest and (yield from self._try(build(rest))):
                    kept = rest
            size //= 2
        return kept

    def _fewest_calls(self) -> Steps:
        groups = _groups(self.best)
        needed = self._needed(groups)
        # What follows the wrong request cannot have caused it.
        count = max(needed) + 1 if needed else len(groups)
        likely = [needed] * bool(needed) + [needed | {number} for number in reversed(range(count))]

        def build(kept: set[int]) -> Actions:
            return tuple(action for number in sorted(kept) for action in groups[number])

        yield from self._fewest(count, needed, likely, build)

    def _needed(self, groups: list[Actions]) -> set[int]:
        """Also counts the wrong request anew, within its own call."""
        own = [number for number, group in enumerate(groups) if group[-1].step == self.best[-1].step]
        if not (self._in_the_last and self._divisible):
            return set(own) if self._in_the_last else set()
        if self._wrong is None:
            return {own[-1]}
        for number in own:
            if self._wrong < (size := len(_items(groups[number][-1]))):
                return {number}
            self._wrong -= size
        return set(own)

    def _fewest_requests(self, actions: Actions, index: int) -> Steps:
        items = _items(actions[index])
        every = range(len(items))
        wrong = self._wrong if index == len(actions) - 1 and self._wrong in every else None
        singles = [{number} for number in every] if wrong is None else [{wrong}]
        pairs = [] if wrong is None else [{wrong, number} for number in every]
        likely = [*singles, *pairs, *(set(every[:size]) for size in every[2:])]
        yield from self._fewest(
            len(items), set(), likely, lambda kept: _with(actions, index, [items[number] for number in sorted(kept)])
        )
        self._wrong = None

    def _shortest(self, index: int) -> Steps:
        action = self.best[index]
        if action.method != "generate":
            return
        every = range(len(action.requests))
        each_alone = [[number] for number in every] if self._builds == "none" and len(every) > 1 else []
        yield from self._try(
            _with(self.best, index, [_with_prompt(_with_new_tokens(r, 1), 1) for r in action.requests])
        )
        for numbers in (every, *each_alone):
            yield from self._least(index, numbers, lambda request: request.new_tokens, _with_new_tokens)
            yield from self._least(index, numbers, lambda request: len(request.prompt), _with_prompt)

    def _least(
        self, index: int, numbers: Sequence[int], size: Callable[[Request], int], cut: Callable[[Request, int], Request]
    ) -> Steps:
        """Cuts these requests of one call to the least size that fails: by growing it, and then by bisection."""
        actions, requests = self.best, _items(self.best[index])

        def at(most: int) -> Actions:
            return _with(actions, index, [cut(r, most) if n in numbers else r for n, r in enumerate(requests)])

        passes, fails, most = 0, max(size(requests[number]) for number in numbers), 1
        while most < fails:
            if (yield from self._try(at(most))):
                fails = most
            else:
                passes, most = most, most * (4 if self._builds == "all" else 2)
        while self._builds == "none" and fails - passes > 1:
            middle = (passes + fails) // 2
            passes, fails = (passes, middle) if (yield from self._try(at(middle))) else (middle, fails)


def _groups(actions: Actions) -> list[Actions]:
    """An engine that is put to sleep must be woken."""
    groups: list[Actions] = []
    for action in actions:
        if action.method == "wake":
            groups[-1] += (action,)
        else:
            groups.append((action,))
    return groups


def _items(action: Action) -> list[Any]:
    return list(action.pooling.texts if action.pooling else action.requests)


def _with(actions: Actions, index: int, items: list[Any]) -> Actions:
    action = actions[index]
    if action.requests:
        action = replace(action, requests=items)
    elif action.pooling:
        action = replace(action, pooling=replace(action.pooling, texts=items))
    return (*actions[:index], action, *actions[index + 1 :])


def _with_new_tokens(request: Request, most: int) -> Request:
    """vLLM refuses a request that must give more tokens than it may."""
    return replace(request, new_tokens=min(request.new_tokens, max(most, request.sampling.get("min_tokens", 0))))


def _with_prompt(request: Request, most: int) -> Request:
    """The prompt of a chat or a sound has a form of its own."""
    return request if request.chat or request.medium else replace(request, prompt=request.prompt[:most])
