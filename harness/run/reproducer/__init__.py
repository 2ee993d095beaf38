"""Writes a script that shows the failure of a case (one test of a matrix) with vLLM alone, without the harness.

`script.py` writes the top of the script, which builds the engine and repeats the recorded calls to it. `judging.py`
adds the check for wrong output, and `fallbacks.py` the check that vLLM ran what was asked. `portable.py` gives the
engine arguments and environment variables. `literals.py` turns data into source, and `prompts.py` shortens the long
prompts. `bundle.py` then copies in the source of everything that the top calls, which it finds with `modules.py`.
"""
