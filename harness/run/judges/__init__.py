"""Says whether what a workload produced is right. Its requests are in `harness.child.workloads`."""
