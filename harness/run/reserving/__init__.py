"""Reserves what a case needs while it runs: device units, their memory, and the host's cores."""
