"""Builds the stored result of a case, with its logs and attachments."""
