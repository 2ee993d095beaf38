"""Finds the secrets in what a user gives us, and hides them by value in any text."""
