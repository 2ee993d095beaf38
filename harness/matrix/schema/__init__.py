"""The keys that a matrix file may have, and the values that each key takes."""
