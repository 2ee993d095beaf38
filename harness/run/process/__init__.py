"""Starts children and supervises them: their deadlines, their output and their end."""
