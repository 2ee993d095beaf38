"""What scores an engine's tokens, one to a file."""
