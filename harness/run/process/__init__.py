"""Starts child processes in the Python that has vLLM, and supervises them.

- `launcher` starts a job, the task of one child process. It returns a `child.Child`, which exchanges messages.
- `messages` validates what the child sends, and `log` collects what it prints.
- `clock` holds the deadline of the current phase, and the time limit of the whole run.
- `scratch` is the run's temporary folder. `folders` locks such folders, and removes old ones.

The code that runs inside the child processes is in `harness.child`.
"""
