"""An xdist scheduler that sends each case to a worker that can run it, one at a time and in our order."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytest

_FITNESS = {None: 0, "blocked": 1, "skipped": 2}
# A worker starts an item only once it knows the next.
_HELD = 2


class DeviceScheduling:
    def __init__(
        self,
        config: pytest.Config,
        obstacles: Mapping[str | None, Mapping[str, str]],
        order: Callable[[], Sequence[str]],
        neighbour_groups: Mapping[str, int],
    ) -> None:
        """`obstacles` has, for each worker, the status of every case that it could not run.

        `neighbour_groups` numbers the cases that can use one engine, which they do only within one worker.
        """
        from xdist.workermanage import parse_tx_spec_config

        self._expected = len(parse_tx_spec_config(config))
        self._obstacles, self._order, self._neighbour_groups = obstacles, order, neighbour_groups
        self._collection: list[str] = []
        self._collected: list[Any] = []
        self._held: dict[Any, list[int]] = {}
        self._offers: dict[Any, deque[int]] = {}
        self._pending: set[int] = set()
        self._members: dict[int, list[int]] = defaultdict(list)
        """Of each group that no worker has begun."""
        self._promised: dict[int, Any] = {}
        self._best: dict[int, int] | None = None

    @property
    def nodes(self) -> list[Any]:
        return list(self._held)

    @property
    def collection_is_completed(self) -> bool:
        return self._best is not None or len(self._collected) >= self._expected

    @property
    def tests_finished(self) -> bool:
        return self._best is not None and not self._pending and all(len(held) < _HELD for held in self._held.values())

    @property
    def has_pending(self) -> bool:
        return bool(self._pending) or any(self._held.values())

    def add_node(self, node: Any) -> None:
        self._held[node] = []

    def add_node_collection(self, node: Any, collection: Sequence[str], group_names: object = None) -> None:
        if (self._collected or self._best is not None) and list(collection) != self._collection:
            odd = sorted(set(collection) ^ set(self._collection))[:3] or "the same ones in another order"
            raise pytest.UsageError(f"the worker {node.gateway.id} collected other tests than the rest: {odd}")
        self._collection = list(collection)
        self._collected.append(node)

    def schedule(self) -> None:
        if self._best is None:
            ranks = {nodeid: rank for rank, nodeid in enumerate(self._order())}
            ordered = sorted(range(len(self._collection)), key=lambda index: ranks.get(self._collection[index], -1))
            self._best = {index: min(self._fitness(node, index) for node in self._collected) for index in ordered}
            self._pending = set(ordered)
            for index in ordered:
                if (group := self._neighbour_groups.get(self._collection[index])) is not None:
                    self._members[group].append(index)
        for node in self._collected:
            if node not in self._offers:
                self._offers[node] = deque(i for i, best in self._best.items() if self._fitness(node, i) <= best)
        for limit in range(1, _HELD + 1):
            for node in self._collected:
                self._fill(node, limit)

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        self._held[node].remove(item_index)
        self._fill(node, _HELD)

    def mark_test_pending(self, item: str) -> None:
        self._give_back([self._collection.index(item)])

    def remove_pending_tests_from_node(self, node: Any, indices: Sequence[int]) -> None:
        self._held[node] = [index for index in self._held[node] if index not in indices]
        self._give_back(indices)

    def remove_node(self, node: Any) -> str | None:
        """Returns the item that a dead worker was running."""
        held = self._held.pop(node)
        self._offers.pop(node, None)
        if node in self._collected:
            self._collected.remove(node)
        promised = [index for index in self._pending if self._promised.get(index) is node]
        self._give_back([*held[1:], *promised])
        return self._collection[held[0]] if held else None

    def _fitness(self, node: Any, index: int) -> int:
        return _FITNESS[self._obstacles.get(node.gateway.id, {}).get(self._collection[index])]

    def _give_back(self, indices: Sequence[int]) -> None:
        self._pending.update(indices)
        for index in indices:
            self._promised.pop(index, None)
        for node, offers in self._offers.items():
            offers.extendleft(i for i in indices if self._best and self._fitness(node, i) <= self._best[i])
            self._fill(node, _HELD)

    def _fill(self, node: Any, limit: int) -> None:
        held, offers = self._held[node], self._offers[node]
        while len(held) < limit and not node.shutting_down:
            if not offers:
                node.shutdown()
            elif (index := offers.popleft()) in self._pending and self._promised.get(index, node) is node:
                try:
                    node.send_runtest_some([index])
                except OSError:  # It has died, and xdist is about to say so.
                    return
                self._pending.remove(index)
                held.append(index)
                self._promise_neighbours(node, index)

    def _promise_neighbours(self, node: Any, index: int) -> None:
        assert self._best is not None
        members = self._members.pop(self._neighbour_groups.get(self._collection[index], -1), [])
        suited = [member for member in members if self._fitness(node, member) <= self._best[member]]
        self._promised.update(dict.fromkeys(suited, node))
        self._offers[node].extendleft(reversed(suited))
