"""A pytest-xdist scheduler that sends each case (one test of a matrix) to a worker that can run it, in a chosen order.

xdist's own `load` scheduler assumes that all workers are alike. Here they may be on machines with different devices.

In xdist's terms a *node* is a worker, and an *index* is a test's position in the list that every worker collects. A
*node id* is unrelated: it is pytest's id of a test.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytest

_OBSTACLE_RANKS = {None: 0, "blocked": 1, "skipped": 2}
"""Ranks the status that a case would get on a worker that cannot run it. None means that the worker can.

A case goes to a worker with the lowest rank. A broken device (`blocked`) must be reported, so it goes before an absent
one (`skipped`).
"""
_QUEUE_LENGTH = 2
"""An xdist worker starts a test only when it has been sent the next one, or has been told to shut down."""


class DeviceScheduling:
    """Implements xdist's `Scheduling` protocol, which documents the public methods."""

    def __init__(
        self,
        config: pytest.Config,
        obstacles: Mapping[str | None, Mapping[str, str]],
        order: Callable[[], Sequence[str]],
        neighbour_groups: Mapping[str, int],
    ) -> None:
        """The arguments are read when scheduling begins, because the main process fills them during collection.

        `obstacles` has, for each worker, the status of every case that it cannot run. `order` returns the node ids in
        the order in which to run them. `neighbour_groups` gives one number to the cases that may share an engine. They
        can do so only within one worker, so they all go to the same one.
        """
        from xdist.workermanage import parse_tx_spec_config

        self._node_count = len(parse_tx_spec_config(config))
        self._obstacles, self._order, self._neighbour_groups = obstacles, order, neighbour_groups
        self._collection: list[str] = []
        self._ready_nodes: list[Any] = []
        """The workers that have finished collecting."""
        self._queues: dict[Any, list[int]] = {}
        """The tests that each worker has been sent and has not finished. The first is the one that is running."""
        self._candidates: dict[Any, deque[int]] = {}
        """The tests that each worker could run, in order. Another worker may have taken some of them."""
        self._pending: set[int] = set()
        """The tests that no worker has been sent."""
        self._group_members: dict[int, list[int]] = defaultdict(list)
        """The tests of each of the `neighbour_groups`, until a worker begins that group."""
        self._reserved: dict[int, Any] = {}
        """The tests that are reserved for a worker, because it has begun their group."""
        self._best_ranks: dict[int, int] | None = None
        """The lowest obstacle rank of each test on any worker, in running order. None until scheduling begins."""

    @property
    def nodes(self) -> list[Any]:
        return list(self._queues)

    @property
    def collection_is_completed(self) -> bool:
        return self._best_ranks is not None or len(self._ready_nodes) >= self._node_count

    @property
    def tests_finished(self) -> bool:
        return (
            self._best_ranks is not None
            and not self._pending
            and all(len(queue) < _QUEUE_LENGTH for queue in self._queues.values())
        )

    @property
    def has_pending(self) -> bool:
        return bool(self._pending) or any(self._queues.values())

    def add_node(self, node: Any) -> None:
        self._queues[node] = []

    def add_node_collection(self, node: Any, collection: Sequence[str], group_names: object = None) -> None:
        # xdist passes `group_names` from version 3.9 on.
        if (self._ready_nodes or self._best_ranks is not None) and list(collection) != self._collection:
            differing = sorted(set(collection) ^ set(self._collection))[:3] or "the same ones in another order"
            raise pytest.UsageError(f"the worker {node.gateway.id} collected other tests than the rest: {differing}")
        self._collection = list(collection)
        self._ready_nodes.append(node)

    def schedule(self) -> None:
        if self._best_ranks is None:
            ranks = {nodeid: rank for rank, nodeid in enumerate(self._order())}
            ordered = sorted(range(len(self._collection)), key=lambda index: ranks.get(self._collection[index], -1))
            self._best_ranks = {
                index: min(self._obstacle_rank(node, index) for node in self._ready_nodes) for index in ordered
            }
            self._pending = set(ordered)
            for index in ordered:
                if (group := self._neighbour_groups.get(self._collection[index])) is not None:
                    self._group_members[group].append(index)
        for node in self._ready_nodes:
            if node not in self._candidates:
                self._candidates[node] = deque(
                    i for i, best in self._best_ranks.items() if self._obstacle_rank(node, i) <= best
                )
        # Give every worker one test before any gets a second.
        for limit in range(1, _QUEUE_LENGTH + 1):
            for node in self._ready_nodes:
                self._fill(node, limit)

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        self._queues[node].remove(item_index)
        self._fill(node, _QUEUE_LENGTH)

    def mark_test_pending(self, item: str) -> None:
        self._requeue([self._collection.index(item)])

    def remove_pending_tests_from_node(self, node: Any, indices: Sequence[int]) -> None:
        self._queues[node] = [index for index in self._queues[node] if index not in indices]
        self._requeue(indices)

    def remove_node(self, node: Any) -> str | None:
        """Give a dead worker's waiting tests to the others. Returns the node id of the test that it was running."""
        queue = self._queues.pop(node)
        self._candidates.pop(node, None)
        if node in self._ready_nodes:
            self._ready_nodes.remove(node)
        reserved = [index for index in self._pending if self._reserved.get(index) is node]
        self._requeue([*queue[1:], *reserved])
        return self._collection[queue[0]] if queue else None

    def _obstacle_rank(self, node: Any, index: int) -> int:
        return _OBSTACLE_RANKS[self._obstacles.get(node.gateway.id, {}).get(self._collection[index])]

    def _requeue(self, indices: Sequence[int]) -> None:
        """Make these tests pending again, at the front of every suitable worker's candidates."""
        self._pending.update(indices)
        for index in indices:
            self._reserved.pop(index, None)
        for node, candidates in self._candidates.items():
            candidates.extendleft(
                i for i in indices if self._best_ranks and self._obstacle_rank(node, i) <= self._best_ranks[i]
            )
            self._fill(node, _QUEUE_LENGTH)

    def _fill(self, node: Any, limit: int) -> None:
        """Send a worker tests until it has `limit` of them. Shut it down if none are left for it."""
        queue, candidates = self._queues[node], self._candidates[node]
        while len(queue) < limit and not node.shutting_down:
            if not candidates:
                node.shutdown()
            elif (index := candidates.popleft()) in self._pending and self._reserved.get(index, node) is node:
                try:
                    node.send_runtest_some([index])
                except OSError:  # The worker has died, and xdist is about to call `remove_node`.
                    return
                self._pending.remove(index)
                queue.append(index)
                self._reserve_group(node, index)

    def _reserve_group(self, node: Any, index: int) -> None:
        """Reserve the rest of a test's group for the worker that got the test, to run next."""
        assert self._best_ranks is not None
        members = self._group_members.pop(self._neighbour_groups.get(self._collection[index], -1), [])
        suited = [member for member in members if self._obstacle_rank(node, member) <= self._best_ranks[member]]
        self._reserved.update(dict.fromkeys(suited, node))
        self._candidates[node].extendleft(reversed(suited))
