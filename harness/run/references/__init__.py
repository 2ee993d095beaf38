"""The references: trusted models that compute the logprobs of an engine's output, so that it can be checked.

`transformers.py` is the default, and `eager.py`, which is vLLM in eager mode, the last resort. `choice.py` picks one
for a test case. These modules run in pytest's process. The code that computes the logprobs runs in a child process,
and is in `harness/child/references`.
"""
