"""YAML to cases and expectations. Starts no process and touches no device."""
