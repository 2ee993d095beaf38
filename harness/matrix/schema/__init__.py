"""Defines the keys that a matrix file may have, and the values that each key takes.

- `matrix_file` is the model of the whole file. It builds on `settings`, which has everything that a case runs with.
- `engine_settings`, `contract` and `checks` define parts of those settings.
- `block` has the base class of all these models, and the field types that they share.
- `arguments` and `labels` give engine arguments and axis values one spelling, using the lists in `vllm_names`.
- `command_line` turns a pasted `vllm serve` command into such arguments.
- `workloads` lists the workloads that a matrix can name.
- `mistakes` validates a file so that one mistake does not hide the others.

The docstring under each field is also its description in the published JSON Schema.

A *case* is one test: one combination of the values of a matrix file's axes. A *workload* is a set of requests and the
check of their output.
"""
