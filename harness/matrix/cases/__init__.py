"""Expands a validated matrix file into cases, and finds the rules that apply to each case.

- `case` defines the results, `Matrix` and `Case`.
- `expand` builds them. It uses `axes` to read the labels, and `selection` to match `exclude` entries and rules.
- `conflicts` and `contract_rules` then check each whole case, for mistakes that no single block of the file shows.
- `sample` picks a small subset of the cases for `--matrix-sample`.
"""
