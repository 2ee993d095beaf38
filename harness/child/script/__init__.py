"""The parts of a script that reproduces a failure. `run/reproducer` copies out the source of those that one needs.

A kernel engineer reads them there, with only vLLM at hand. So they take plain data and vLLM's own objects.
"""
