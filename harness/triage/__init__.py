"""From a red cell to a bug report: `reproduce`, `shrink` and `recheck`."""
