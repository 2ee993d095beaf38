"""Results to terminal, HTML, Markdown and CSV."""
