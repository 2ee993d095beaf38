"""Reads and edits YAML files, and remembers the line of each value."""
