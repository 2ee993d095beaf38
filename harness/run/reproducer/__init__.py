"""Writes a script that shows a case's failure with vLLM alone.

`script.py` writes the top of the script, which builds the engine and repeats the recorded actions. `judging.py` and
`fallbacks.py` add the check. `portable.py` gives the arguments and variables, and `literals.py` turns data into source.
`bundle.py` then copies in the source of everything that the top calls, which it finds with `modules.py`.
"""
