"""Finds the first real error of a job that failed, and decides what kind of failure it is.

vLLM runs in several processes, and the error that reaches the caller is often only a report that another one failed.

- `ending` looks at all that the job left behind, and picks the error that came first.
- `errors` classifies one exception, for example as a refusal, a crash or a lack of memory.
- `fatal_message` finds what a device's runtime printed before it aborted a process.
- `import_errors` explains an import that failed, as when a plugin does not fit this version of vLLM.
- `doctor` loads vLLM and its plugins one by one, to find out which of them is broken.

A job is the task of one child process. A refusal is an error that vLLM raises on purpose, for a configuration that it
does not support.
"""
