"""The error that both the pytest plugin and the `vllm-matrix` command print without a traceback."""


class UserError(Exception):
    """A problem that the user can fix, such as a mistake in a matrix. The message must make sense by itself."""
