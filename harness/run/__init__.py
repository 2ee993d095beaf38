"""Takes one case from its settings to its result. All of this runs in pytest's process, and never imports vLLM.

`session` runs the cases of one pytest process, and `single_case` runs one case for the commands that shrink or recheck
a failure. Both call `attempt`, and pass it a `context`. A case goes through these packages in order:

- `planning` works out how the case would run on this machine. `harness.models` then fetches its model.
- `reserving` leases the device's units, and reads their memory before and after.
- `kinds` builds the job for a child process, which is the process that runs vLLM.
- `reuse` starts that child, or saves the work by a shortcut. `neighbours` finds the cells that can share an engine.
- `process` supervises the child, `observing` collects its messages, and `diagnosis` finds the cause of a failure.
- `readback` compares what ran with what was requested. The output is judged against one of the `references`.
- `deciding` gives the status, and says whether another attempt is needed.
- `recording` builds the stored result, with a script from `reproducer`.
"""
