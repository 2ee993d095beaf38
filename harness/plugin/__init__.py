"""The pytest plugin, which turns matrix files into test items, runs them, and records their results.

A case is one test: one combination of a matrix's values. The names in backticks below are this package's modules.

`entry` loads in every pytest run, and declares `options`. When a run asks for matrices, `wiring` registers the rest.

The work has two sides, because pytest-xdist runs tests in worker processes while only its controller may write reports.
Without xdist, both sides are in one process.

The side that runs cases:

- `collection` makes an item of each case.
- `executor` runs an item through `harness.run`, with the project's `user_hooks` and any `time_limit`.

The side that records them:

- `controller` answers the executors, of which each worker has one. They send it `messages` over a `link`.
- `planner` chooses the order of the cases, and `recorder` writes the report folder.
- `distribution` has the xdist hooks, and `scheduler` gives each case to a worker that can run it.
- `ending` finishes the results and sets the exit status. `require` has the checks of `--matrix-require`.
- `screen` and `summary` write to the terminal.
"""
