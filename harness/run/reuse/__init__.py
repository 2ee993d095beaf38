"""The shortcuts, which save a test case time by reusing work. docs/explanation/speed.md describes them for users.

`levels` starts a case's child process, and takes the shortcuts that are allowed for this run of the case:

- `forks` forks the child from a process that has already imported vLLM.
- `compile_cache` gives each distinct engine a compile cache that lasts between runs.
- `shared_engines` keeps what an engine did, so that a case with the same engine and requests need not build it.

`early_start` starts the child while the previous case still has the device. `keys` defines when two engines, or two
caches, are the same.
"""
