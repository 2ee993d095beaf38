"""Follows a child process to its end, and collects what it reports."""
