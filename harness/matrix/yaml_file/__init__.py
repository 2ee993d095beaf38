"""Reads and edits the YAML text of a matrix file, which describes a set of tests and their expected results.

- `source` turns a file into plain data, remembers the line of each value, and enforces the limits on size.
- `scalars` gives each unquoted value its type, and `typos` finds text that YAML would read differently from what its
  author meant. Both depend on where in the file the text is, which `key_paths` describes.
- `pasted_commands` keeps YAML from refusing the JSON in a command that is pasted after `engine:`.
- `amend` adds and removes `expect` rules for `vllm-matrix accept`, and leaves the rest of the text unchanged.

These modules use PyYAML's parser events and not a YAML library's loader. A loader cannot stop at a limit before it has
built the data, and a loader that writes a file back changes its indentation, byte order mark and line endings.
"""
