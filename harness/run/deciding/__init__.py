"""Pure functions that decide a case's status, and whether that status was expected."""
