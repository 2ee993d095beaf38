"""Turns a matrix file into cases, each with its settings and its expected status.

A matrix file is YAML that lists *axes*, such as `dtype`, and their values. A *case* is one test: one combination of
those values.

Nothing here starts a process or touches a device. `loader.load` is the entry point, and it runs three steps:

1. `yaml_file` reads the text into plain data, and remembers the line of each value.
2. `schema` validates that data with pydantic models, and gives each name and value one spelling.
3. `cases` expands the axes into `Case` objects, and matches the `expect` rules to them.

The steps collect every mistake, and the loader raises one `MatrixError` that lists them with their lines.

`vocabulary` has the names of statuses, modes and devices, which the whole harness shares. `durations` reads a time such
as `30m`. `shared_devices` handles a folder's `devices.yaml`. `discovered` writes new matrix files for
`vllm-matrix init --discover`.
"""
