"""A user's own checks, good and bad."""


def passes(llm):
    assert llm.calls > 0, "the workloads had not run yet"


def fails(llm):
    assert llm.calls == 0, "the engine had been used"


def fails_without_words(llm):
    assert llm is None


def fails_in_a_helper(llm):
    from own_helpers import assert_unused

    assert_unused(llm)


def raises(llm):
    raise ValueError("no such token")


def returns(llm):
    return False


async def awaits(llm):
    assert llm is None
