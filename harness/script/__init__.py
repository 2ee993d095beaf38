"""The parts that only a reproducing script has. The harness never calls them, but copies their source into scripts.

`main.py` runs the engine in a process of its own and gives the exit code. `parents.py` and `references.py` stand
in for pytest's process. `workers.py` and `configuration.py` show a fallback, and `ray.py` starts Ray. Everything else
in a script is the very code that ran the case: its driver, its requests and its judge. `harness/run/reproducer` puts
it all together.

A script runs in the engine's interpreter, so this code keeps to Python 3.9.
"""
