"""Compares what a test case requested with what vLLM's workers report that they ran.

The workers' reports, which `harness.child.readback` collects, are called the read-back. These modules run in pytest's
process, and are plain functions of those reports. `findings.of_engine` is the entry point, and uses the others:

- `effective` turns the workers' reports into one value for each setting.
- `steps` classifies an engine step (one forward pass), and says which graph vLLM should use for it.
- `dispatch` works out from the steps which graph mode really ran, and which steps did not run in their graphs.
- `comparison` compares the requested values with those that ran. A difference is called a fallback.
- `arguments` finds the engine arguments that nothing showed to be at work. They are unverified.
  `exempt_arguments` lists those that need no proof.
- `evidence` computes the counts that a result shows.
- `part` cuts out what one workload, a set of requests, added to the read-back of an engine that ran several.
"""
