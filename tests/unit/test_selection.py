import itertools
import random

from harness.matrix.cases.selection import Selections, label_of

AXES = {"backend": ["auto", "A", "B"], "x": ["1", "2", "3"], "y": ["p", "q"], "device": ["cpu", "npu"]}


def test_the_index_finds_what_trying_every_selection_on_every_row_would():
    generator = random.Random(0)

    def some(items, least=0):
        return generator.sample(list(items), generator.randint(least, len(items)))

    for _ in range(100):
        whole = [dict(zip(AXES, labels, strict=True)) for labels in itertools.product(*AXES.values())]
        rows = [row if generator.random() < 0.7 else dict(some(row.items())) for row in some(whole)]
        selections = [{axis: frozenset(some(AXES[axis])) for axis in some(AXES)} for _ in range(12)]
        table = [
            [all(label_of(row, axis) in labels for axis, labels in selection.items()) for row in rows]
            for selection in selections
        ]
        index = Selections(rows)
        assert [index.add(number, each) for number, each in enumerate(selections)] == list(map(any, table))
        for position, row in enumerate(rows):
            assert list(index.matching(row)) == [n for n in reversed(range(12)) if table[n][position]]
