"""The pytest front door: options, collection, items and xdist."""
