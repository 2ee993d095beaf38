"""A script's long prompts are short to read, and evaluate to the very tokens that were sent."""

from hypothesis import given
from hypothesis import strategies as st

from harness.run.reproducer.prompts import TEXT, PromptWriter
from tests.unit.seeded import seeded

PROSE = [number * number % 50_021 for number in range(300)]


def cut(start, length):
    return [PROSE[(start + offset) % len(PROSE)] for offset in range(length)]


pieces = st.one_of(
    st.builds(cut, st.integers(0, 299), st.integers(0, 900)),
    st.builds(lambda token, count: [token] * count, st.integers(0, 200_000), st.integers(1, 40)),
)


@seeded
@given(
    st.lists(st.lists(pieces, max_size=3).map(lambda parts: [token for part in parts for token in part]), max_size=3)
)
def test_each_prompt_comes_back_unchanged(prompts):
    writer = PromptWriter(prompts)
    assert [eval(writer.source(each), {TEXT: writer.text}) for each in prompts] == prompts


def test_the_text_is_written_once_and_each_prompt_is_a_slice():
    prompts = [cut(7, 8000), [*cut(10, 40), 5], [9] * 4000 + cut(7, 20), [1, 2]]
    writer = PromptWriter(prompts)
    assert writer.text == cut(7, 300)
    assert list(map(writer.source, prompts)) == [
        "[*(prose * 27)[0:8000]]",
        "[*prose[3:43], 5]",
        "[*[9] * 4000, *prose[0:20]]",
        "[1, 2]",
    ]
