"""From what a failed job left behind to its first real error."""
