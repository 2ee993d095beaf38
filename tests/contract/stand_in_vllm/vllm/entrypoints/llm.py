"""Imported, and nothing more."""
