"""Builds the result that is stored for a test case.

- `records` fills in the record step by step, and `single_case_matrix` adds the settings that let the case run again.
- `attempts` joins the records of all runs of the case into one result, with their logs and a reproducing script.
- `progress` reports a provisional result while the case runs, in case the run is killed.
- `attachments` adds the files and facts that a user's hooks attach.
"""
