"""What runs in the engine's interpreter.

That interpreter may be Python 3.9 and need not have the harness. So this package uses only the standard library and
what vLLM brings, imports itself relatively, and speaks to the parent only in the types of `protocol`.
"""
