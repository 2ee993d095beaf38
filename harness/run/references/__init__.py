"""The references that score an engine's output, as pytest's process reaches them.

`transformers.py` is the default, and `eager.py` the last resort. `choice.py` picks one for a case. The code that
computes the scores runs in a child process, and is in `harness/child/references`.
"""
