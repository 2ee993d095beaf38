"""The ways into an engine, one to a file."""
