"""Stored results: their format, and everything that is computed from them without running a case.

A run writes one `Results`, with a `CaseResult` for each *case*, which is one test of a matrix. The runs that are
reported together are a *night*. A case has a *verdict* if it was really tested, which a skipped, blocked or unfinished
case was not. A *fallback* means that vLLM ran something other than what the case asked for.

The format and its files:

- `record` has the models of `results.json`, with `model` and `speed`. `reading` answers common questions about them.
- `store` reads and writes one report folder. It passes what it reads through `migrate`.
- `redact` masks secrets in a record before it is stored.
- `resume` decides what `--matrix-resume` keeps.

Several runs:

- `archive` finds results below a folder, and keeps earlier nights.
- `merge` groups runs into nights and joins them. `freshness` says which runs are too old to be tonight's.
- `history` follows each case on each runner through the nights. It is made of `cells`. `pairing` finds the cell of each
  result, `onsets` says since when a cell has failed, and `environments` what changed then.
- `diff` compares a night with the history. It asks `faults` whether two failures have one cause, and `slowdowns` about
  speed.
- `ordering` says which cases should run first.

Results and a matrix's `expect` rules:

- `fallbacks` says which of a case's fallbacks a rule lists.
- `accept` proposes new rules from results, and `outdated` finds the rules that those replace.

This package renders no report and starts no process.
`harness.report` presents results, and `harness.run` produces them.
"""
