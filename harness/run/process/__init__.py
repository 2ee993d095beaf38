"""Starts child processes in the engine's interpreter, and supervises them.

- `launcher` starts a job, and returns a `child.Child`, through which messages are exchanged.
- `messages` validates what the child sends, and `log` collects what it prints.
- `clock` holds the deadline of the current phase, and the run's time budget.
- `scratch` is the run's temporary folder. `folders` locks such folders, and removes old ones.

The other side of all this is in `harness.child`.
"""
