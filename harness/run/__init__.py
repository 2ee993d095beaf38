"""Takes one case from its settings to its status, and supervises the children that do the work."""
