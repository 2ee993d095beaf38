"""The built-in workloads, one folder each. A workload is a set of requests and the judge that checks their output.

They import nothing from `harness` but its public names, just as a vendor's workload does. So a copy of a folder is a
good start for a new workload. In each folder:

- `__init__.py` has the `Workload` class.
- `requests.py` has `run(engine, options)`, which runs in the process that has vLLM.
- The other files are parts of the requests or of the judge.

`harness/matrix/schema/workloads.py` registers them. A script that reproduces a failure embeds their code and runs
with vLLM's Python, so they keep to Python 3.9.
"""
