"""Turns results into what people read: the terminal summary, an HTML page, Markdown and CSV.

The `content` package works out what a report says, such as its headline, its grids and its groups of failures. It knows
no output format. Each of these modules then writes one format:

- `terminal` prints a run's summary, and `live` the cases that are running.
- `html` renders the page from the templates, scripts and styles in `page/`. `payload` is the scripts' data.
- `markdown` writes a CI job's summary and a support table.
- `spreadsheet` writes CSV.

`run_folder` writes the folder of one run, and `folder` that of a merged report. Every format uses `marks` for the
symbol, word and colour of a status, `links` for the address of a cell, and `text` to make text safe to show.

A case is one test: one combination of a matrix's values. A grid is the table of one matrix, and a cell is a case's
place in it. A merged report joins the runs of several CI machines.
"""
