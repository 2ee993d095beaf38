"""Searches for the fewest and shortest requests that still fail. It only makes proposals, and runs no engine.

The smallest proposals come first. A proposal that passes leaves its engine alive for the next one, and a crash does
not.

A proposal is a smaller list of calls to the engine (`Action`s) to try. A call belongs to a step, which is a named part
of the failed test's requests. The wrong request is the one whose output was wrong. A build is one start of an engine.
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
"""A sequence of calls to the engine. Each belongs to a named step, and may have several requests."""
BuildCost = Literal["none", "failing", "all"]
"""Which proposals cost an engine build. The more builds there are, the coarser the search is.

- `none`: the engine survives the failure, so all proposals share it.
- `failing`: the failure kills the engine.
- `all`: each proposal gets a fresh engine.
"""
MANY = 16
"""More calls or requests than this are dropped in groups at first, and are shortened only all together."""
Proposals = Generator[Actions, bool, None]
"""A part of the search. It yields each proposal, and is sent whether that proposal failed."""


class RequestSearch:
    """The caller runs `proposal` and passes the outcome to `tell`, until `proposal` is None. `best` is the result."""

    def __init__(
        self, actions: Actions, wrong: WrongOutput | None, build_cost: BuildCost, in_last_step: bool = True
    ) -> None:
        """`actions` are known to fail. `wrong` describes their wrong output, and is None for any other failure.

        `in_last_step` says that the failure is in the step of the last action. Otherwise it may be in any step.
        """
        self.best = actions
        self._wrong_request = wrong.request if wrong else None
        # Wrong output that belongs to no single request can be seen only with all the requests of its step.
        self._may_cut_failing_step = wrong is None or wrong.request is not None
        self._build_cost = build_cost
        self._in_last_step = in_last_step
        self._passed: list[Actions] = []
        self._proposals = self._search()
        self.proposal = next(self._proposals, None)

    def tell(self, failed: bool) -> None:
        """Report whether `proposal` failed, and move on to the next one."""
        try:
            self.proposal = self._proposals.send(failed)
        except StopIteration:
            self.proposal = None

    def _search(self) -> Proposals:
        if self._build_cost == "failing":
            # Start with parts of the last call. Trying that whole call alone would probably cost a build.
            yield from self._fewest_requests(self.best[-1:], 0)
        while True:
            before = self.best
            yield from self._fewest_calls()
            for index in reversed(range(len(self.best))):
                if self._may_cut_failing_step or self.best[index].step != self.best[-1].step:
                    yield from self._fewest_requests(self.best, index)
                    yield from self._simplest_timing(index)
                    yield from self._shortest(index)
            if self.best == before or self._build_cost != "none":
                return

    def _try(self, actions: Actions) -> Generator[Actions, bool, bool]:
        """Propose `actions` unless their outcome is known. Returns whether they became the new best."""
        if actions == self.best or actions in self._passed:
            return False
        if (yield actions):
            self.best = actions
            return True
        self._passed.append(actions)
        return False

    def _smallest_subset(
        self, count: int, needed: set[int], likely: Iterable[set[int]], propose: Callable[[set[int]], Actions]
    ) -> Generator[Actions, bool, set[int]]:
        """Find a small subset of `count` items that still fails, and return their indices.

        The `likely` subsets are tried in order until one fails. Then each item that is not `needed` is dropped if the
        failure remains without it. `propose` makes the proposal for a subset.
        """
        kept = set(range(count))
        for subset in itertools.islice(likely, 1 if self._build_cost == "all" else None):
            if subset != kept and (yield from self._try(propose(subset))):
                kept = subset
                break
        size = len(kept) // 2 if self._build_cost == "all" or len(kept) > MANY else 1
        while size:
            spare = sorted(kept - needed)
            for start in range(0, len(spare), size):
                rest = kept - set(spare[start : start + size])
                if rest and (yield from self._try(propose(rest))):
                    kept = rest
            size //= 2
        return kept

    def _fewest_calls(self) -> Proposals:
        groups = _call_groups(self.best)
        needed = self._needed_groups(groups)
        # What follows the wrong request cannot have caused it.
        count = max(needed) + 1 if needed else len(groups)
        likely = [needed] * bool(needed) + [needed | {number} for number in reversed(range(count))]

        def propose(kept: set[int]) -> Actions:
            return tuple(action for number in sorted(kept) for action in groups[number])

        yield from self._smallest_subset(count, needed, likely, propose)

    def _needed_groups(self, groups: list[Actions]) -> set[int]:
        """The indices of the groups that have the failure itself, and so cannot be dropped.

        This also changes the index of the wrong request, from its place in the step to its place in its call.
        """
        in_step = [number for number, group in enumerate(groups) if group[-1].step == self.best[-1].step]
        if not (self._in_last_step and self._may_cut_failing_step):
            return set(in_step) if self._in_last_step else set()
        if self._wrong_request is None:
            return {in_step[-1]}
        for number in in_step:
            if self._wrong_request < (size := len(_items(groups[number][-1]))):
                return {number}
            self._wrong_request -= size
        return set(in_step)

    def _fewest_requests(self, actions: Actions, index: int) -> Proposals:
        """Drop as many requests as possible from the call `actions[index]`."""
        items = _items(actions[index])
        indices = range(len(items))
        wrong = self._wrong_request if index == len(actions) - 1 and self._wrong_request in indices else None
        singles = [{number} for number in indices] if wrong is None else [{wrong}]
        pairs = [] if wrong is None else [{wrong, number} for number in indices]
        sizes = [size for size in indices[2:] if size <= MANY or (size - 1).bit_count() == 1]
        likely = [*singles[:MANY], *pairs[:MANY], *(set(indices[:size]) for size in sizes)]
        yield from self._smallest_subset(
            len(items),
            set(),
            likely,
            lambda kept: _with_items(actions, index, [items[number] for number in sorted(kept)]),
        )
        self._wrong_request = None

    def _simplest_timing(self, index: int) -> Proposals:
        """For a trace, try without its aborts and preemptions, and with its requests arriving together."""
        simplest: list[dict[str, Any]] = [{"abort_after": None}, {"preempt_after": None}, {"arrives": 0}]
        for fields in simplest if self.best[index].method == "play" else ():
            indices = range(len(self.best[index].requests))
            each_alone = [[number] for number in indices] if self._build_cost == "none" and len(indices) <= MANY else []
            for numbers in (indices, *each_alone):
                requests = [
                    replace(r, **fields) if n in numbers else r for n, r in enumerate(self.best[index].requests)
                ]
                yield from self._try(_with_items(self.best, index, requests))

    def _shortest(self, index: int) -> Proposals:
        """Shorten the outputs and the prompts of one call's requests: first all together, and then one by one."""
        action = self.best[index]
        if action.method not in ("generate", "play"):
            return
        indices = range(len(action.requests))
        each_alone = [[number] for number in indices] if self._build_cost == "none" and 1 < len(indices) <= MANY else []
        yield from self._try(
            _with_items(self.best, index, [_with_prompt(_with_new_tokens(r, 1), 1) for r in action.requests])
        )
        for numbers in (indices, *each_alone):
            yield from self._smallest_size(index, numbers, lambda request: request.new_tokens, _with_new_tokens)
            yield from self._smallest_size(index, numbers, lambda request: len(request.prompt), _with_prompt)

    def _smallest_size(
        self, index: int, numbers: Sequence[int], size: Callable[[Request], int], cut: Callable[[Request, int], Request]
    ) -> Proposals:
        """Find the smallest size at which the requests `numbers` of the call `index` still fail.

        `size` measures a request and `cut` shortens it. The size grows from 1 until the failure shows. If proposals
        cost no build, bisection then finds the exact size.
        """
        actions, requests = self.best, _items(self.best[index])

        def at(limit: int) -> Actions:
            return _with_items(actions, index, [cut(r, limit) if n in numbers else r for n, r in enumerate(requests)])

        # `passes` is the largest size that is known to pass, and `fails` the smallest that is known to fail.
        passes, fails, limit = 0, max(size(requests[number]) for number in numbers), 1
        while limit < fails:
            if (yield from self._try(at(limit))):
                fails = limit
            else:
                passes, limit = limit, limit * (4 if self._build_cost == "all" else 2)
        while self._build_cost == "none" and fails - passes > 1:
            middle = (passes + fails) // 2
            passes, fails = (passes, middle) if (yield from self._try(at(middle))) else (middle, fails)


def _call_groups(actions: Actions) -> list[Actions]:
    """Group the calls that must be kept or dropped together: a `wake` goes with the `sleep` before it."""
    groups: list[Actions] = []
    for action in actions:
        if action.method == "wake":
            groups[-1] += (action,)
        else:
            groups.append((action,))
    return groups


def _items(action: Action) -> list[Any]:
    """The requests of a call, or the texts of a call to a pooling model."""
    return list(action.pooling.texts if action.pooling else action.requests)


def _with_items(actions: Actions, index: int, items: list[Any]) -> Actions:
    action = actions[index]
    if action.requests:
        action = replace(action, requests=items)
    elif action.pooling:
        action = replace(action, pooling=replace(action.pooling, texts=items))
    return (*actions[:index], action, *actions[index + 1 :])


def _with_new_tokens(request: Request, limit: int) -> Request:
    """Generate at most `limit` tokens, but not fewer than `min_tokens`, because vLLM would refuse that request."""
    return replace(request, new_tokens=min(request.new_tokens, max(limit, request.sampling.get("min_tokens", 0))))


def _with_prompt(request: Request, limit: int) -> Request:
    """Cut the prompt to `limit` tokens. The prompt of a chat, an image or a sound has a fixed form and stays whole."""
    return request if request.chat or request.medium else replace(request, prompt=request.prompt[:limit])
