"""The installed entry points: `command` is the `vllm-matrix` script, and `plugin` is the pytest plugin.

They are outside `harness` because the user's project may have its own package of that name. Both import ours through
`package_switch`.

`vllm-matrix run` imports this package before pytest starts. This marker stops pytest from warning about that:
PYTEST_DONT_REWRITE
"""
