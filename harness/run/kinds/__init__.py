"""The three kinds of case. Each gives a child process its task, and checks what that process reports.

`protocol` has the interface that `run.attempt` calls.

- `engine` builds an engine and runs workloads on it. `workloads` chooses them and checks their output.
  `rounds` repeats one of them for a soak.
- `config` only lets vLLM resolve its configuration.
- `contract` calls one function of a plugin. `contract_checks` compares the result with what the case expects.

`invalid_arguments` recognises a mistake in a matrix, which must not count as a failure of the device.

A case is one test: one combination of a matrix's values. A workload is a set of requests and the check of their output.
"""
