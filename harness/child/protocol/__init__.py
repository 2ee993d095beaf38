"""The messages between the parent, which is pytest's process, and a child process. Both sides import these classes.

`wire` encodes a message as a line of JSON. The parent validates each message that it receives.

A job is one task for a child. A workload is a set of test requests with a check of their output.

`common` has the messages of every job. `contract`, `discover`, `doctor`, `engine`, `fetch`, `miniature`, `packages`
and `reference` each have those of the job of that name in `child.jobs`. `requests` and `transcript` have what a
workload sends to an engine and what it gets back.
"""
