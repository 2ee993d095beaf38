"""Writes the script that shows a case's failure with vLLM alone. Its parts are in `harness.child.script`."""
