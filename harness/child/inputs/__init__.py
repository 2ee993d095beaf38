"""Inputs that are made in code, alike for the engine and for the reference."""
