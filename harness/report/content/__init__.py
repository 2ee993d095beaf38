"""Works out what a report says, in a form that every output format can use.

`report.Report` is the entry point. It takes the results of one or more nights, and collects these parts:

- `timeline` reads the nights, and compares the last one with the history.
- `verdict` gives the line that the report opens with.
- `grid` lays one matrix's cases out as a table. `setups` splits a device's column by hardware and versions.
- `causes` groups failures by their cause. `failure_history` says on which night each began.
- `environments` describes each runner, and what changed on it since its last verdicts.
- `speed` compares the timed cases with one another.

`support` builds the support tables from a `Report`: features, the KV cache, parallelism and models, by graph mode.

Text from an engine or a matrix is passed on as it came. Each format must escape it.

A case is one test: one combination of a matrix's values. A night is the merged results of one round of CI runs. A
runner is one CI machine. The baseline is the earlier results that a night is compared with.
"""
