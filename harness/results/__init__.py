"""The record of a run, its journal, merging and diffing."""
