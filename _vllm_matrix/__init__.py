"""The installed entry points. They reach our `harness` package even in a project that has one of its own.

`vllm-matrix run` imports this before pytest starts, and this word keeps pytest from warning of that:
PYTEST_DONT_REWRITE
"""
