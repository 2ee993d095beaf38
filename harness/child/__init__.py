"""The code that runs in a child process, in the interpreter that has vLLM. pytest's process is called the parent.

That interpreter may be Python 3.9, and need not have the harness installed. So this package uses only the standard
library and vLLM's dependencies, and imports its own modules by relative names.

A job is one task for a child, such as building an engine for a case (one test of a matrix) and sending it requests.
`boot` starts the process. `main` reads a job from the `channel` and runs the module for it in `jobs`.

- `protocol` declares every message between the parent and the child.
- `drivers` send requests to an offline engine or to a server. Workloads, which are sets of requests with a check of
  their output, use them through `workload_api`.
- `readback` reads from vLLM's workers what they really ran.
- `references` computes what the output should have been, and `inputs` makes images, sounds and LoRA adapters.
- `contract` has the stubs and values of contract cases, which call a plugin's code without building an engine.
"""
