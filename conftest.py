"""The harness's own tests stay out of a run that asks only for matrices."""


def pytest_ignore_collect(collection_path, config):
    # They import development tools that a machine which only runs matrices need not have.
    if config.getoption("markexpr") == "matrix" and collection_path.is_relative_to(config.rootpath / "tests"):
        return True
    return None
