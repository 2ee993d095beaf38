"""Runs a case, from its settings to its stored result. This code runs in pytest's process, and vLLM in child processes.

`session` runs the cases of a pytest process, with retries. `single_case` runs one case outside pytest. Both make a plan
with `planning`, and then call `attempt`, which passes a `context` through these stages:

- `reserving` gets the device's units and checks their memory.
- `kinds` chooses the child's job, and `observing` follows the child, which `process` starts and stops.
- `readback` compares what ran with what was requested, and `references` scores the output for the judges.
- `diagnosis` finds the cause of a failure, and `deciding` gives the status.
- `recording` builds the result, and `reproducer` writes a script for a failure.

`reuse` and `neighbours` save time by sharing imports, engines and compile caches between cases.
"""
