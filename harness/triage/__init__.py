"""Turns a failed case of a stored run into a bug report. The commands `reproduce`, `shrink` and `recheck` use this.

A case is one test of a matrix. Its workload is the requests that it sends to vLLM and the check of their output.

All three commands use `stored_case`, which finds the case in the results and can run it again, and `outcome`, which
says whether a new run failed in the same way. `recheck` adds a bisection over several Python environments.

`shrink` looks for the smallest case that still fails. Each smaller case that it tries is called a proposal.

- `session` runs the proposals and holds the smallest failure found so far.
- `settings` searches for the settings that the failure needs.
- `request_search` proposes fewer and shorter requests. `request_shrinker` runs them with the workload in `replay`.
- `layers` finds the first module of the model whose output is wrong.
- `summary` describes the result in sentences, and `bug_report` writes the files.
"""
