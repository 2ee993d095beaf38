"""Expands a validated matrix file into cases, and finds the rules that apply to each case.

- `case` defines the results, `Matrix` and `Case`.
- `expand` builds them. It uses `axes` to read the labels, and `selection` to match `exclude` entries and rules.
- `conflicts` and `contract_rules` then check each whole case, for mistakes that no single part of the file shows.
- `sample` picks a small subset of the cases for `--matrix-sample`.

A *case* is one test. It has one *label*, the name of a value, on each axis of its matrix file. A *rule* is an entry of
the file's `expect`, which says what result some cases should have.
"""
