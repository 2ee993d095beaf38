"""The built-in workloads, one folder each.

They import nothing from `harness` but its public names, just as a vendor's workload does. So a copy of a folder is a
good start for a new workload. In each folder:

- `__init__.py` has the `Workload` class.
- `requests.py` has `run(engine, options)`, which runs in the engine's interpreter.
- The other files are parts of the requests or of the judge.

`harness/matrix/schema/workloads.py` registers them. A reproducing script embeds their code, so they keep to Python 3.9.
"""
