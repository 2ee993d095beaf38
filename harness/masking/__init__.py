"""Keeps tokens and passwords out of everything that the program prints or writes.

- `detection.py` finds the secrets in environment variables, command-line options and matrices (YAML files of tests).
- `mask.py` has `Mask`, which replaces those secrets with `***` in any text.
- `output.py` masks standard output and standard error, so code that prints need not think about secrets.
- `labels.py` keeps secrets out of the names of a matrix's values, and so out of test ids and file names.

Two modules elsewhere build on these. `harness.results.redact` masks a stored record field by field, and
`harness.plugin.masked_reports` masks pytest's reports and warnings.
"""
