"""The requests of each workload. Its judge is in `harness.run.judges`."""
