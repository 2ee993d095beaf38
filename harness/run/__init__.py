"""Runs a case, from its settings to its stored result. This code runs in pytest's process, and vLLM in child processes.

`session` runs the cases of a pytest process, with retries. `single_case` runs one case outside pytest. Both make a plan
with `planning`, and then call `attempt`, which passes a `context` through these stages:

- `reserving` gets the cards or chips that the case runs on, and checks their memory.
- `kinds` chooses the child process's task, and `observing` follows that process, which `process` starts and stops.
- `readback` compares what ran with what was requested, and `references` scores the output with a trusted model.
- `diagnosis` finds the cause of a failure, and `deciding` gives the status.
- `recording` builds the result, and `reproducer` writes a script for a failure.

`reuse` and `neighbours` save time by sharing imports, engines and compile caches between cases.

A case is one test: one combination of a matrix's values.
"""
