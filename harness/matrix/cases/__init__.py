"""Expands the axes of a matrix into cases, and finds the rules that apply to each case."""
