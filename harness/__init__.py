"""Hardware compatibility tests for vLLM and its plugins.

This module loads in every pytest run of the environment, so it imports nothing.
"""
