"""The three kinds of case. Each gives a child process its job, and turns what was observed into findings.

`protocol` has the interface that `run.attempt` calls.

- `engine` builds an engine and runs workloads on it. `workloads` chooses them and calls their judges.
- `config` only lets vLLM resolve its configuration.
- `contract` calls one function of a plugin. `contract_checks` compares the result with what the case expects.

`invalid_arguments` recognises a mistake in a matrix, which must not count as a failure of the device.
"""
