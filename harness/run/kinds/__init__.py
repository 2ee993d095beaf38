"""The kinds of case, one to a file: what each asks of a child, and what the answer means."""
