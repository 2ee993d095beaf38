"""A module beside a user's checks."""


def assert_unused(llm):
    assert llm.calls == 0, "the engine had been used"
