"""Hardware compatibility tests for vLLM and its plugins.

This module loads in every pytest run of the environment, so it imports nothing. `vllm-matrix run` imports it before
pytest starts, and this word keeps pytest from warning of that: PYTEST_DONT_REWRITE
"""
