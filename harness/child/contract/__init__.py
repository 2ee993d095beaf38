"""Helpers for contract cases: tests that call a plugin's code without building an engine.

`jobs/contract.py` uses them. The matrix is the YAML file that declares the cases.

- `stubs` replaces the modules and attributes that the matrix declares, such as a vendor's runtime.
- `values` holds the case's named values, and resolves references to them such as `$config.cache_config`.
- `capturing` collects what the call logs and prints.
"""
