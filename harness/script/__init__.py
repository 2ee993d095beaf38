"""The parts that only a reproducing script has. The harness never calls them, but copies their source into scripts.

Such a script shows the failure of one case (one test of a matrix) with vLLM alone.

`main.py` runs the engine in a separate process and gives the exit code. `parents.py` and `references.py` stand in for
pytest's process. `workers.py` and `configuration.py` show that vLLM ran something other than what was asked, and
`ray.py` starts Ray. Everything else in a script is the very code that built the case's engine, sent its requests and
checked their output. `harness/run/reproducer` puts it all together.

A script runs in the Python environment that has vLLM, so this code keeps to Python 3.9.
"""
