"""Pure functions that draw the conclusions about a case. They start no process and read no file.

- `status` gives one attempt its status, such as `supported` or `crashed`.
- `expectation` compares that status with the matrix's `expect` rules, which gives the outcome, such as `passed`.
- `next_attempt` looks at the attempts so far, and says whether to make another and which one gives the result.

A case is one test: one combination of a matrix's values.
"""
