"""Reads, inside each of vLLM's workers, what really runs there.

A vendor's worker may lack any of the attributes read here. Each reading is then null, never a guess.
"""
