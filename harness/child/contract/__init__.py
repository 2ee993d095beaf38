"""Helpers for contract cases, which call a plugin's code without building an engine. `jobs/contract.py` uses them.

- `stubs` replaces the modules and attributes that the matrix declares, such as a vendor's runtime.
- `values` holds the case's named values, and resolves references to them such as `$config.cache_config`.
- `capturing` collects what the call logs and prints.
"""
