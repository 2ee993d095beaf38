"""What the judges of all workloads share."""
